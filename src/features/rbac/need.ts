import type { UsedPermission } from '../../kube/permission.js';
import type { RequestInfo } from '../../kube/request-info.js';

/** One question to the authorizer. The name matters only to a rule with `resourceNames`. */
export interface Need extends UsedPermission {
  readonly name: string;
}

/** An encoded `?` makes a query, which may hold a command line or a token, a part of the path. */
export const ENCODED_QUERY = /[?#;].*/s;
/** Rancher's root serves other clusters' pods and services under paths that are no resources to us. */
const PROXIED_PATH = /(?<=\/proxy)\/.*/s;
const MAX_PART = 1000;

const shown = (part: string) => part.replace(ENCODED_QUERY, '').slice(0, MAX_PART);

/** Needs are logged, written and shown on the page, so they are redacted here. */
export function needOf({ verb, group, resource, subresource, namespace, name, path }: RequestInfo): Need {
  if (!resource)
    return { verb, group: '', resource: shown(path.replace(PROXIED_PATH, '')), namespace: '', name: '' };
  return {
    verb,
    group: shown(group),
    resource: shown(subresource ? `${resource}/${subresource}` : resource),
    namespace: shown(namespace),
    name: shown(name),
  };
}

export const isUrl = ({ resource }: Pick<UsedPermission, 'resource'>) => resource.startsWith('/');

export function keyOf({ namespace, group, resource, verb }: UsedPermission): string {
  return `${namespace}\0${group}\0${resource}\0${verb}`;
}

/** As kubectl spells it: `deployments.apps/status`. */
export function spellResource({ group, resource }: Pick<UsedPermission, 'group' | 'resource'>): string {
  return group ? resource.replace(/\/|$/, (slash) => `.${group}${slash}`) : resource;
}

/** As in "may not list pods in the namespace demo". */
export function describeNeed(need: Need): string {
  const action = `${need.verb} ${spellResource(need)}${need.name && ` ${JSON.stringify(need.name)}`}`;
  if (isUrl(need)) return action;
  return `${action} ${need.namespace ? `in the namespace ${need.namespace}` : 'cluster-wide'}`;
}

/** The rule that grants a need, in YAML that can be pasted, and where it goes. */
export function describeGrant(need: Need): string {
  const list = (value: string) => JSON.stringify([value]);
  const subject = isUrl(need)
    ? `nonResourceURLs: ${list(need.resource)}`
    : `apiGroups: ${list(need.group)}, resources: ${list(need.resource)}`;
  const role = need.namespace ? `a Role in ${need.namespace} or a ClusterRole` : 'a ClusterRole';
  return `Add to ${role}: {${subject}, verbs: ${list(need.verb)}}`;
}
