import { percentDecode, queryValues, splitTarget } from './request-target.js';

/** What the API server's authorizer makes of a request. Parts that are absent are empty strings. */
export interface RequestInfo {
  /**
   * For a resource: get, list, watch, create, update, patch, delete, deletecollection, or empty for an
   * unknown method. For any other path: the method in lower case.
   */
  readonly verb: string;
  readonly group: string;
  readonly version: string;
  /** Empty for a non-resource URL such as `/version`. */
  readonly resource: string;
  readonly subresource: string;
  /** As for the authorizer, a Namespace object counts as being in itself. */
  readonly namespace: string;
  /** Also set for a list or watch that selects one `metadata.name`. */
  readonly name: string;
  /** Decoded, without the query. */
  readonly path: string;
  /** Servers and proxies might read the path differently from us, so guards refuse it. */
  readonly ambiguous: boolean;
}

const VERBS = new Map([
  ['GET', 'get'],
  ['HEAD', 'get'],
  ['POST', 'create'],
  ['PUT', 'update'],
  ['PATCH', 'patch'],
  ['DELETE', 'delete'],
]);

/** Empty segments, backslashes, encoded slashes and second layers of encoding. */
const AMBIGUOUS_PATH = /\/\/|[\\#;]|%(?:2f|5c|25|00|23|3f|3b)/i;

/** The server takes any value but these two for true. */
function isOn(query: string, name: string): boolean {
  const [value] = queryValues(query, name);
  return value !== undefined && !/^(0|false)$/i.test(value);
}

/** Current informers start with such a watch in place of a list. */
export function sendsInitialEvents({ info, target }: { info: RequestInfo; target: string }): boolean {
  return info.verb === 'watch' && isOn(splitTarget(target).query, 'sendInitialEvents');
}

function selectedName(query: string): string {
  const [selector = ''] = queryValues(query, 'fieldSelector');
  return /(?:^|,)metadata\.name==?([^,/%\\=]+)(?:,|$)/.exec(selector)?.[1] ?? '';
}

/** Follows the rules of the API server's `RequestInfoFactory`; a test compares the two. */
export function parseRequestInfo(method: string, target: string): RequestInfo {
  const { path: rawPath, query } = splitTarget(target);
  const decoded = percentDecode(rawPath);
  const path = decoded ?? rawPath;
  const info = {
    verb: method.toLowerCase(),
    group: '',
    version: '',
    resource: '',
    subresource: '',
    namespace: '',
    name: '',
    path,
    ambiguous: decoded === undefined || AMBIGUOUS_PATH.test(rawPath),
  };

  const segments = path.split('/');
  while (segments.at(-1) === '') segments.pop();
  const parts = segments.slice(segments.findIndex(Boolean));
  const root = parts.shift();
  if (root === 'apis' && parts.length >= 3) info.group = parts.shift()!;
  else if (root !== 'api' || parts.length < 2) return info;
  info.version = parts.shift()!;

  const verbInPath = parts[0] === 'watch' || parts[0] === 'proxy';
  info.verb = verbInPath ? parts.shift()! : (VERBS.get(method) ?? '');
  if (parts[0] === 'namespaces' && parts.length > 1) {
    info.namespace = parts[1]!;
    if (parts.length > 2 && parts[2] !== 'status' && parts[2] !== 'finalize') parts.splice(0, 2);
  }
  info.resource = parts[0] ?? '';
  info.name = parts[1] ?? '';
  if (info.verb !== 'proxy') info.subresource = parts[2] ?? '';

  if (!info.name && info.verb === 'get') {
    info.verb = isOn(query, 'watch') ? 'watch' : 'list';
    info.name = selectedName(query);
  } else if (!info.name && info.verb === 'delete') {
    info.verb = 'deletecollection';
  }
  return info;
}

const WRITE_VERBS = new Set(['create', 'update', 'patch', 'delete', 'deletecollection']);

/** Questions that are asked with a POST. The server stores nothing. */
export function isReview({ group, resource, verb }: RequestInfo): boolean {
  const isAuthGroup = group === 'authorization.k8s.io' || group === 'authentication.k8s.io';
  return isAuthGroup && verb === 'create' && resource.endsWith('reviews');
}

export function isWrite(info: RequestInfo): boolean {
  return info.resource !== '' && WRITE_VERBS.has(info.verb) && !isReview(info);
}

const CONNECTING = new Set(['attach', 'exec', 'portforward', 'proxy']);

/** It leads into a Pod, a Service or a node, and may stay open for good. */
export const isConnecting = ({ verb, subresource }: RequestInfo): boolean =>
  verb === 'proxy' || CONNECTING.has(subresource.toLowerCase());

export function isLease({ group, resource }: RequestInfo): boolean {
  return group === 'coordination.k8s.io' && resource === 'leases';
}

/** As kubectl spells it: `deployments.apps/status`. */
export function qualifiedResource({
  group,
  resource,
  subresource,
}: Pick<RequestInfo, 'group' | 'resource' | 'subresource'>): string {
  return `${resource}${group && `.${group}`}${subresource && `/${subresource}`}`;
}

/** What a request is about, for messages: `deployments.apps default/web`, or the path. */
export function describeObject(info: RequestInfo): string {
  if (!info.resource) return info.path;
  const namespace = info.resource === 'namespaces' ? '' : info.namespace;
  const where = info.name ? `${namespace && `${namespace}/`}${info.name}` : namespace && `in ${namespace}`;
  return `${qualifiedResource(info)} ${where}`.trimEnd();
}
