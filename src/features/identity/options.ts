import * as v from 'valibot';
import { formOf, JSON_TEXT, type OptionsOf, text, texts } from '../../base/options/spec.js';

export const options = {
  as: text('User to impersonate'),
  asGroup: texts('Group to impersonate'),
  asUid: text('UID to impersonate'),
  /** `NAMESPACE/NAME`, or false to keep one's own identity in place of a Deployment's. */
  serviceAccount: {
    ...text(
      'Run as the service account NAMESPACE/NAME; with --deployment, --no-service-account keeps your own identity',
      { neverEmpty: true, onByDefault: true },
    ),
    form: formOf(v.union([v.string(), v.literal(false)]), 'NAMESPACE/NAME, or false', JSON_TEXT),
  },
};

export type IdentityOptions = OptionsOf<typeof options>;
