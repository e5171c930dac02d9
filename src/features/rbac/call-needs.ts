import { accountOf } from '../../cluster/accounts.js';
import type { ApiRequest } from '../../kube/handler.js';
import { headerValue, headerValues, type RawHeaders } from '../../kube/headers.js';
import { type RequestInfo, sendsInitialEvents } from '../../kube/request-info.js';
import { percentDecode } from '../../kube/request-target.js';
import type { Outcome } from './layer.js';
import { ENCODED_QUERY, isUrl, type Need, needOf } from './need.js';

const EXTRA_HEADER = 'impersonate-extra-';
const AUTHENTICATION = 'authentication.k8s.io';
const POD_STREAMS = new Set(['pods/exec', 'pods/attach', 'pods/portforward']);

/** What it takes to send `Impersonate-*` headers. Nothing if there are none. */
export function impersonationNeeds(headers: RawHeaders): Need[] {
  const user = headerValue(headers, 'impersonate-user');
  if (!user) return [];
  const need = (group: string, resource: string, name: string, namespace = ''): Need => {
    return { verb: 'impersonate', group, resource, namespace, name: Buffer.from(name, 'latin1').toString() };
  };
  const account = accountOf(user);
  const extras = headers.flatMap((name, index) => {
    if (index % 2 === 1 || !name.toLowerCase().startsWith(EXTRA_HEADER)) return [];
    const key = name.slice(EXTRA_HEADER.length).toLowerCase();
    return need(AUTHENTICATION, `userextras/${percentDecode(key) ?? key}`, headers[index + 1]!);
  });
  return [
    account ? need('', 'serviceaccounts', account.name, account.namespace) : need('', 'users', user),
    ...headerValues(headers, 'impersonate-group').map((group) => need('', 'groups', group)),
    ...headerValues(headers, 'impersonate-uid').map((uid) => need(AUTHENTICATION, 'uids', uid)),
    ...extras,
  ];
}

/** Exec, attach or port-forward over WebSocket, which starts with a GET. */
export function isPodStream({ verb, group, resource }: Need): boolean {
  return verb === 'get' && group === '' && POD_STREAMS.has(resource);
}

export const isNamespaceObject = ({ group, resource }: Need) => group === '' && resource === 'namespaces';

/** In a rule these would be wildcards, and grant far more than the call asked for. */
function hasWildcard(need: Need): boolean {
  if (isUrl(need)) return need.resource.endsWith('*') || need.verb === '*';
  return need.group === '*' || need.resource.startsWith('*');
}

/** Nothing is served there, and what is left of the path after redaction would be a real right. */
function hasEncodedQuery({ group, resource, subresource, namespace, path }: RequestInfo): boolean {
  return [group, resource || path, subresource, namespace].some((part) => ENCODED_QUERY.test(part));
}

/** Everything that the authorizer was asked for during one call. */
export function callNeeds({ info, target }: ApiRequest, { status, denial }: Outcome): Need[] {
  const asked = needOf(info);
  if (!asked.verb || hasWildcard(asked) || hasEncodedQuery(info)) return [];
  // An informer that starts with such a watch lists instead where the server lacks the feature.
  if (sendsInitialEvents({ info, target })) return [asked, { ...asked, verb: 'list' }];
  const mayCreate = asked.verb === 'update' || asked.verb === 'patch';
  const creates = mayCreate && (status === 201 || denial?.need.verb === 'create');
  // A Role can grant access to its own Namespace object, but not while that does not exist.
  const need = isNamespaceObject(asked) && (creates || status === 404) ? { ...asked, namespace: '' } : asked;
  return creates ? [need, { ...need, verb: 'create' }] : [need];
}
