import { percentDecode } from '../../kube/request-target.js';

/** The cluster that Rancher itself runs on. */
export const MANAGEMENT_ID = 'local';

/** One path segment that needs no escaping and is no dot segment, so it can be joined to a URL as it is. */
export function isClusterId(text: string): boolean {
  return /^[\w.~!$&'()*+,=:@-]{1,253}$/.test(text) && text !== '.' && text !== '..';
}

export const clusterPath = (id: string): string => `/k8s/clusters/${id}`;

/**
 * Splits a server's path into Rancher's own prefix, usually empty, and the id of the cluster that it names.
 * It reads the path as Rancher's router does, to which `/k8s/proxy` is the same as `/k8s/clusters`.
 */
export function rancherRootOf(basePath: string): { root: string; id: string | undefined } {
  const path = basePath.replace(/(?<!\/)\/+$/, '');
  const [, root = path, ...segments] = /^(.*?)(?<!\/)\/+([^/]+)\/+([^/]+)\/+([^/]+)$/.exec(path) ?? [];
  const [top, route, id] = segments.map((segment) => percentDecode(segment) ?? segment);
  const namesCluster = top === 'k8s' && (route === 'clusters' || route === 'proxy');
  return namesCluster ? { root, id } : { root: path, id: undefined };
}
