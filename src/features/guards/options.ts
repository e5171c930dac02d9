import * as v from 'valibot';
import {
  formOf,
  JSON_TEXT,
  jsonMapping,
  type OptionsOf,
  type OptionSpec,
  text,
  texts,
  toggle,
} from '../../base/options/spec.js';
import { NAMESPACE } from '../../cluster/names.js';

export interface Pin {
  readonly server?: string | undefined;
  /** Whose UID it is. By default `kube-system`. */
  readonly namespace?: string | undefined;
  readonly uid: string;
}

export const Pins = v.record(
  v.string(),
  v.strictObject({
    server: v.optional(v.string()),
    namespace: v.optional(v.pipe(v.string(), v.regex(NAMESPACE))),
    uid: v.pipe(v.string(), v.nonEmpty()),
  }),
);

const pins: OptionSpec<Readonly<Record<string, Pin>>> = {
  type: 'mapping',
  about: 'Such UIDs by context, as `kdevproxy pin` writes them',
  form: formOf(
    Pins,
    'a server and a uid for each context',
    jsonMapping({
      type: 'object',
      properties: { server: JSON_TEXT, namespace: JSON_TEXT, uid: JSON_TEXT },
      required: ['uid'],
      additionalProperties: false,
    }),
  ),
};

export const options = {
  allowManagement: toggle("Allow Rancher's management cluster"),
  /** The UID that the `kube-system` namespace must have. */
  expectUid: text('Refuse a cluster whose kube-system namespace has another UID', { neverEmpty: true }),
  /** Such a UID for each of several clusters, by context name, as `pin` stores them. */
  pins,
  readOnly: toggle('Refuse writes, exec, attach, port-forward and proxy calls', { neverEmpty: true }),
  dryRun: toggle('Have the server validate writes and store none', { neverEmpty: true }),
  writeNamespace: texts('Refuse writes outside this namespace', { neverEmpty: true, narrows: true }),
};

export type GuardOptions = OptionsOf<typeof options>;
