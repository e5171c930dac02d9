/** The cluster that Rancher itself runs on. */
export const MANAGEMENT_ID = 'local';

/** One path segment that needs no escaping and is no dot segment, so it can be joined to a URL as it is. */
export function isClusterId(text: string): boolean {
  return /^[\w.~!$&'()*+,=:@-]{1,253}$/.test(text) && text !== '.' && text !== '..';
}

export const clusterPath = (id: string): string => `/k8s/clusters/${id}`;
