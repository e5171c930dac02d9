import { type OptionsOf, text, texts } from '../../options/spec.js';

export const options = {
  as: text('User to impersonate'),
  asGroup: texts('Group to impersonate'),
  asUid: text('UID to impersonate'),
  /** `NAMESPACE/NAME` */
  serviceAccount: text('Run as the service account NAMESPACE/NAME', { neverEmpty: true }),
};

export type IdentityOptions = OptionsOf<typeof options>;
