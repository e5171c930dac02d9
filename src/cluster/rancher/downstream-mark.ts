import type { Layer } from '../../kube/handler.js';
import { headerValue, type RawHeaders } from '../../kube/headers.js';
import { MANAGEMENT_ID, rancherRootOf } from './cluster-id.js';

const MARK = 'x-kdevproxy-downstream';

/**
 * Our own listener has no path, so to a kdevproxy behind it Rancher's header suggests Rancher's root.
 * This says otherwise on the answer that every start asks for. The inner one then needs no further
 * call, which would show in our record and count as a permission that the operator needs.
 */
export function markDownstream(basePath: string): Layer | undefined {
  const { id } = rancherRootOf(basePath);
  if (id === undefined || id === MANAGEMENT_ID) return undefined;
  return (next) => (request) =>
    request.target === '/version'
      ? next(request).then((response) => ({ ...response, headers: [...response.headers, MARK, 'true'] }))
      : next(request);
}

export const isMarkedDownstream = (headers: RawHeaders): boolean => headerValue(headers, MARK) !== undefined;
