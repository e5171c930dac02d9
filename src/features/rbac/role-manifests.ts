import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import { type Manifest, readManifests } from '../../files/manifests.js';
import { type Grant, grantsOf } from './rule.js';
import { Labels, Selector, selects } from './selector.js';

/** What kubebuilder writes where kustomize later puts the real namespace. */
const PLACEHOLDER_NAMESPACE = 'system';
/** One rule's lists multiply. The largest real roles have a few thousand grants in all. */
const MAX_GRANTS = 200_000;

// Go reads an empty list item, as in `apiGroups: [~]`, as the empty string.
const Strings = v.nullish(v.array(v.nullish(v.string('must be text'), ''), 'must be a list'), []);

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

const Text = v.nullish(v.string('must be text'), '');
const RoleObject = v.object({
  kind: v.string(),
  metadata: v.nullish(v.object({ name: Text, namespace: Text, uid: Text, labels: Labels }), {}),
  rules: v.nullish(v.array(Rule, 'must be a list'), []),
  aggregationRule: v.nullish(v.object({ clusterRoleSelectors: v.nullish(v.array(Selector), []) })),
});
type RoleObject = v.InferOutput<typeof RoleObject>;

const Binding = v.object({ roleRef: v.object({ kind: v.string(), name: v.string() }) });

export interface GivenRole {
  /** As in `ClusterRole manager-role`. */
  readonly title: string;
  readonly grants: readonly Grant[];
  /** `namespace` is empty for the whole cluster. */
  appliesIn(namespace: string): boolean;
}

/** Other APIs have a kind called Role too. */
function isRbac({ object: { apiVersion } }: Manifest): boolean {
  return typeof apiVersion !== 'string' || apiVersion.startsWith('rbac.authorization.k8s.io/');
}

const isRole = ({ object }: Manifest) => /^(Cluster)?Role$/.test(object.kind);

/** A typing mistake here would otherwise show only as missing grants. */
function checkTypes(manifests: readonly Manifest[], logger: Logger): void {
  for (const manifest of manifests.filter(({ object }) => 'rules' in object)) {
    const { file, object } = manifest;
    if (isRole(manifest) && !isRbac(manifest)) {
      const version = JSON.stringify(object.apiVersion);
      logger.warn(
        `--rbac-check: a ${object.kind} in ${file} has the apiVersion ${version}; it does not count`,
      );
    } else if (!isRole(manifest) && isRbac(manifest) && object.apiVersion) {
      throw new KdevproxyError(
        'INVALID_FILE',
        `${file} has rules of the kind ${JSON.stringify(object.kind)}`,
        {
          hint: 'Write Role or ClusterRole.',
        },
      );
    }
  }
}

function parseRole({ file, object }: Manifest): RoleObject {
  const parsed = v.safeParse(RoleObject, object, { abortEarly: true });
  if (parsed.success) return parsed.output;
  const [issue] = parsed.issues;
  const problem = `${v.getDotPath(issue)} ${issue.message}`;
  throw new KdevproxyError('INVALID_FILE', `a ${object.kind} in ${file} is not valid: ${problem}`, {
    hint: 'Correct the file. Render a template first, as with `helm template`.',
  });
}

const titleOf = ({ kind, metadata }: RoleObject) => `${kind} ${metadata.name}`;

const isClusterRole = ({ kind }: RoleObject) => kind === 'ClusterRole';

/** For each selector of an aggregating role, the other roles that it picks. */
function aggregated(role: RoleObject, roles: readonly RoleObject[]): RoleObject[][] {
  return (role.aggregationRule?.clusterRoleSelectors ?? []).map((selector) =>
    roles.filter(
      (other) => other !== role && isClusterRole(other) && selects(selector, other.metadata.labels),
    ),
  );
}

/** The control plane replaces them once it finds any rule to aggregate. With a UID, they are a copy of its work. */
function losesOwnRules(role: RoleObject, roles: readonly RoleObject[]): boolean {
  const parts = aggregated(role, roles).flat();
  return !role.metadata.uid && parts.some(({ rules }) => rules.length > 0);
}

function toGivenRole(role: RoleObject, roles: readonly RoleObject[]): GivenRole {
  const home = isClusterRole(role) ? '' : role.metadata.namespace;
  const isAnywhere = home === '' || home === PLACEHOLDER_NAMESPACE;
  return {
    title: `${titleOf(role)}${home && ` (namespace ${home})`}`,
    grants: losesOwnRules(role, roles) ? [] : role.rules.flatMap(grantsOf),
    appliesIn: (namespace) => isClusterRole(role) || (namespace !== '' && (isAnywhere || namespace === home)),
  };
}

/** Where production would differ from what the files alone say. */
function caveats(roles: readonly RoleObject[], manifests: readonly Manifest[]): Set<string> {
  const found = new Set<string>();
  for (const role of roles.filter(({ metadata }) => !metadata.uid)) {
    if (role.rules.length > 0 && losesOwnRules(role, roles))
      found.add(`${titleOf(role)} aggregates, so its own rules do not count`);
    if (aggregated(role, roles).some((parts) => parts.length === 0))
      found.add(`${titleOf(role)} aggregates roles that are not among the files; they do not count`);
  }
  const titles = new Set(roles.map(titleOf));
  for (const { object } of manifests) {
    const bound = v.is(Binding, object) && `${object.roleRef.kind} ${object.roleRef.name}`;
    if (bound && !titles.has(bound))
      found.add(`${bound} is bound but not among the files; it does not count`);
  }
  return found;
}

function checkAmount(roles: readonly RoleObject[], paths: readonly string[]): void {
  const where = paths.join(', ');
  if (roles.length === 0) {
    throw new KdevproxyError('INVALID_FILE', `--rbac-check found no Role or ClusterRole in ${where}`, {
      hint: 'Name the file or folder that has them, such as config/rbac.',
    });
  }
  const sizeOf = ({ verbs, apiGroups, resources, nonResourceURLs }: RoleObject['rules'][number]) =>
    verbs.length * (apiGroups.length * resources.length + nonResourceURLs.length);
  if (roles.flatMap(({ rules }) => rules).reduce((sum, rule) => sum + sizeOf(rule), 0) <= MAX_GRANTS) return;
  throw new KdevproxyError(
    'INVALID_FILE',
    `the roles in ${where} are past the limit of ${MAX_GRANTS} grants`,
    {
      hint: "Name only the operator's own roles.",
    },
  );
}

/** Every role counts, bound or not, so one that aggregates adds nothing to those that it selects. */
export async function readRoles(paths: readonly string[], logger: Logger): Promise<GivenRole[]> {
  const all = await readManifests(paths);
  checkTypes(all, logger);
  const manifests = all.filter(isRbac);
  const roles = manifests.filter(isRole).map(parseRole);
  checkAmount(roles, paths);
  for (const caveat of caveats(roles, manifests)) logger.warn(`--rbac-check: ${caveat}`);
  return roles.map((role) => toGivenRole(role, roles));
}
