import { selects } from '../../kube/selector.js';
import { type Binding, isAnywhere } from './bindings.js';
import type { RoleObject } from './objects.js';
import { type Grant, grantsOf } from './rule.js';

export interface GivenRole {
  /** As in `ClusterRole manager-role`. */
  readonly title: string;
  readonly grants: readonly Grant[];
  /** `namespace` is empty for the whole cluster. */
  appliesIn(namespace: string): boolean;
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

/** `places` are the namespaces of its RoleBindings, or nothing if it holds wherever it can. */
export function toGivenRole(
  role: RoleObject,
  roles: readonly RoleObject[],
  places?: readonly string[],
): GivenRole {
  const home = isClusterRole(role) ? '' : role.metadata.namespace;
  const homes = isClusterRole(role) || isAnywhere(home) ? (places ?? [home]) : [home];
  const isClusterWide = isClusterRole(role) && !places;
  return {
    title: `${titleOf(role)}${home && ` (namespace ${home})`}`,
    grants: losesOwnRules(role, roles) ? [] : role.rules.flatMap(grantsOf),
    appliesIn: (namespace) =>
      isClusterWide || (namespace !== '' && homes.some((each) => isAnywhere(each) || each === namespace)),
  };
}

function isBoundBy({ kind, roleRef, metadata }: Binding, role: RoleObject): boolean {
  if (roleRef.kind !== role.kind || roleRef.name !== role.metadata.name) return false;
  const namespaces = [metadata.namespace, role.metadata.namespace];
  return (
    isClusterRole(role) ||
    (kind === 'RoleBinding' && (namespaces.some(isAnywhere) || namespaces[0] === namespaces[1]))
  );
}

/** The roles that the bindings give, with those that they aggregate. */
export function boundRoles(roles: readonly RoleObject[], bindings: readonly Binding[]): GivenRole[] {
  const partsOf = new Map(roles.map((role) => [role, aggregated(role, roles).flat()]));
  const bindingsOf = new Map<RoleObject, Binding[]>();
  for (const bound of roles) {
    const own = bindings.filter((binding) => isBoundBy(binding, bound));
    const given = new Set(own.length > 0 ? [bound] : []);
    for (const role of given) {
      for (const part of partsOf.get(role)!) given.add(part);
      bindingsOf.set(role, own.concat(bindingsOf.get(role) ?? []));
    }
  }
  return [...bindingsOf].map(([role, own]) => {
    const isClusterWide = own.some(({ kind }) => kind === 'ClusterRoleBinding');
    return toGivenRole(
      role,
      roles,
      isClusterWide ? undefined : own.map(({ metadata }) => metadata.namespace),
    );
  });
}

/** Where production would differ from what the files alone say. */
export function caveats(roles: readonly RoleObject[], bindings: readonly Binding[]): Set<string> {
  const found = new Set<string>();
  for (const role of roles.filter(({ metadata }) => !metadata.uid)) {
    if (role.rules.length > 0 && losesOwnRules(role, roles))
      found.add(`${titleOf(role)} aggregates, so its own rules do not count`);
    if (aggregated(role, roles).some((parts) => parts.length === 0))
      found.add(`${titleOf(role)} aggregates roles that are not among the files; they do not count`);
  }
  const titles = new Set(roles.map(titleOf));
  for (const { roleRef } of bindings) {
    const bound = `${roleRef.kind} ${roleRef.name}`;
    if (!titles.has(bound)) found.add(`${bound} is bound but not among the files; it does not count`);
  }
  return found;
}
