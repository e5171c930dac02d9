import type { RequestInfo } from '../../kube/request-info.js';
import { splitTarget } from '../../kube/request-target.js';

/** Above the longest legal name, which has 253 characters. */
const MAX_PART = 300;
const MAX_PATH = 1000;

export function clip(text: string, max: number): string {
  return text.length > max ? `${text.slice(0, max).toWellFormed()}…` : text;
}

/** Leads to a container, and a refusal comes from Kubernetes. Through `proxy`, it may come from any program. */
export const isPodStream = ({ subresource }: RequestInfo): boolean =>
  /^(?:exec|attach|portforward)$/.test(subresource);

/** Talks to a program in the cluster, so its path, query and answer may hold anything. */
export function isConnection(info: RequestInfo): boolean {
  return info.verb === 'proxy' || info.subresource === 'proxy' || isPodStream(info);
}

export function isSecret({ group, resource }: Pick<RequestInfo, 'group' | 'resource'>): boolean {
  return group === '' && resource === 'secrets';
}

const TAIL = /(?<=\/proxy)\/.*|[?#;].*/s;

function pathWithoutTail(info: RequestInfo): string {
  const { verb, group, version, resource, namespace, name, subresource, path } = info;
  // Rancher's root serves other clusters under paths that are no resources to us.
  if (!resource || info.ambiguous) return path.replace(TAIL, '');
  if (!isConnection(info)) return path;
  const root = `${group ? `/apis/${group}` : '/api'}/${version}${verb === 'proxy' ? '/proxy' : ''}`;
  return [root, namespace && `namespaces/${namespace}`, resource, name, subresource]
    .filter(Boolean)
    .join('/');
}

/** An encoded `?` makes a query part of the path's last segment. */
const shownPart = (part: string, { ambiguous }: RequestInfo) =>
  clip(ambiguous ? part.replace(/[?#;].*/s, '') : part, MAX_PART);

/** The request as it may be shown. */
export function redactInfo(info: RequestInfo, name: string): RequestInfo {
  return {
    ...info,
    group: shownPart(info.group, info),
    version: shownPart(info.version, info),
    resource: shownPart(info.resource, info),
    subresource: shownPart(info.subresource, info),
    namespace: shownPart(info.namespace, info),
    name: shownPart(name, info),
    path: clip(pathWithoutTail(info), MAX_PATH),
  };
}

const HARMLESS_PARAMETER =
  /^(?:watch|labelSelector|fieldSelector|limit|resourceVersion|resourceVersionMatch|sendInitialEvents|timeoutSeconds|dryRun|fieldManager|force|propagationPolicy|container|follow)=/;

export function redactQuery(info: RequestInfo, target: string): string {
  const { query } = splitTarget(target);
  if (!query || !info.resource || info.ambiguous || isConnection(info)) return '';
  const kept = query.split(/[&;]/).filter((pair) => HARMLESS_PARAMETER.test(pair));
  return clip(kept.join('&'), MAX_PATH);
}
