import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import type { Manifest } from '../../base/files/manifests.js';
import { SERVERS_OWN } from '../../kube/apply.js';
import { Labels, Selector } from '../../kube/selector.js';

// These objects never reach a server, so we refuse the unknown fields that it would refuse.

// Go reads an empty list item, as in `apiGroups: [~]`, as the empty string.
export const Text = v.nullish(v.string('must be text, so put it in quotes'), '');
const Strings = v.nullish(v.array(Text, 'must be a list'), []);

const Rule = v.pipe(
  v.strictObject(
    {
      verbs: Strings,
      apiGroups: Strings,
      resources: Strings,
      resourceNames: Strings,
      nonResourceURLs: Strings,
    },
    'is not a rule or one of its fields: verbs, apiGroups, resources, resourceNames, nonResourceURLs',
  ),
  v.check(({ verbs }) => verbs.length > 0, 'has no verbs'),
  v.check(
    (rule) => rule.nonResourceURLs.length > 0 || (rule.apiGroups.length > 0 && rule.resources.length > 0),
    'needs apiGroups and resources, or nonResourceURLs; the core group is ""',
  ),
);

const OTHER_METADATA = [
  'annotations',
  'finalizers',
  'generateName',
  'ownerReferences',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  ...SERVERS_OWN,
] as const;

export const Metadata = v.nullish(
  v.strictObject(
    {
      ...v.entriesFromList(OTHER_METADATA, v.optional(v.unknown())),
      name: Text,
      namespace: Text,
      uid: Text,
      labels: Labels,
    },
    'is not a field of metadata',
  ),
  {},
);

export const RoleObject = v.strictObject(
  {
    apiVersion: Text,
    kind: v.string(),
    metadata: Metadata,
    rules: v.nullish(v.array(Rule, 'must be a list'), []),
    aggregationRule: v.nullish(
      v.strictObject(
        { clusterRoleSelectors: v.nullish(v.array(Selector), []) },
        'is not clusterRoleSelectors',
      ),
    ),
  },
  'is not a field of a role',
);
export type RoleObject = v.InferOutput<typeof RoleObject>;

export function parseRbacObject<T>(schema: v.GenericSchema<unknown, T>, { file, object }: Manifest): T {
  const parsed = v.safeParse(schema, object);
  if (parsed.success) return parsed.output;
  const issue = parsed.issues.find(({ expected }) => expected === 'never') ?? parsed.issues[0];
  const problem = `${v.getDotPath(issue)} ${issue.input === undefined ? 'is missing' : issue.message}`;
  throw new KdevproxyError('INVALID_FILE', `a ${object.kind} in ${file} is not valid: ${problem}`, {
    hint: 'Correct the file and try again.',
  });
}
