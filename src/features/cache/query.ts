import type { ApiRequest } from '../../kube/handler.js';
import { headerValue, withoutHeaders } from '../../kube/headers.js';
import { PROTOBUF } from '../../kube/protobuf.js';
import { splitTarget } from '../../kube/request-target.js';
import { isWebSocket } from '../../kube/websocket.js';

/** The parameters whose effect we know, and the values that we are sure the server reads as we do. */
const PARAMETERS = new Map([
  ['labelSelector', /^/],
  ['fieldSelector', /^/],
  ['continue', /^/],
  ['timeout', /^/],
  ['pretty', /^false$/i],
  ['limit', /^\d{1,9}$/],
  ['timeoutSeconds', /^\d{1,9}$/],
  ['resourceVersion', /^(0|[1-9]\d*)?$/],
  ['resourceVersionMatch', /^(Exact|NotOlderThan)?$/],
  ['watch', /^(true|1|false|0)$/i],
  ['allowWatchBookmarks', /^(true|false)$/i],
  ['sendInitialEvents', /^(true|false)$/i],
]);

/** A `;` or an escape of anything but ASCII, which Go and `URLSearchParams` may read differently. */
const UNCLEAR_QUERY = /[;\x80-\xff]|%(?![0-7][0-9a-f])/i;

/** The server indents its JSON for these. */
const HUMAN_AGENT = /^(curl|Wget|Mozilla\/5\.0)/;

export type Parameters = Readonly<Record<string, string | undefined>>;

/** A list or a watch that we understand in full. */
export interface Query {
  readonly request: ApiRequest;
  /** A `stream` is a watch that begins with every object and marks where they end. */
  readonly form: 'list' | 'stream' | 'watch';
  readonly path: string;
  /** Without the empty ones, which count as absent. */
  readonly parameters: Parameters;
  /** The same for calls that ask for the same objects, in the same encoding, as the same user. */
  readonly key: string;
}

/** Nothing for a Table, metadata alone, YAML or CBOR. */
function wantedEncoding(accept = '*/*'): string | undefined {
  const first = accept.split(',', 1)[0]!.trim();
  if (first === 'application/json' || accept === '*/*') return 'json';
  // What follows decides between JSON and a refusal, where a kind has no protobuf.
  return first === PROTOBUF ? accept : undefined;
}

function formOf({ info }: ApiRequest, parameters: Parameters): Query['form'] {
  if (info.verb === 'list') return 'list';
  const isOn = (name: string) => parameters[name]?.toLowerCase() === 'true';
  const isStream =
    isOn('sendInitialEvents') &&
    isOn('allowWatchBookmarks') &&
    parameters.resourceVersionMatch === 'NotOlderThan' &&
    !parameters.continue;
  return isStream ? 'stream' : 'watch';
}

/** A subprotocol can carry a login, which our own calls would lack. */
const isPlainWebSocketWatch = (request: ApiRequest) =>
  request.info.verb === 'watch' &&
  isWebSocket(request) &&
  !headerValue(request.headers, 'sec-websocket-protocol');

export function parseQuery(request: ApiRequest): Query | undefined {
  const { info, headers } = request;
  if (info.verb !== 'list' && info.verb !== 'watch') return undefined;
  if (request.method !== 'GET' || request.body || info.ambiguous) return undefined;
  if (HUMAN_AGENT.test(headerValue(headers, 'user-agent') ?? '')) return undefined;
  const { path, query } = splitTarget(request.target);
  const encoding = wantedEncoding(headerValue(headers, 'accept'));
  if (!encoding || path.includes('/watch/') || UNCLEAR_QUERY.test(query)) return undefined;
  if (request.upgrade && !(encoding === 'json' && isPlainWebSocketWatch(request))) return undefined;

  const pairs = [...new URLSearchParams(query)];
  const isKnown = pairs.every(([name, value]) => PARAMETERS.get(name)?.test(value));
  if (!isKnown || new Map(pairs).size < pairs.length) return undefined;
  const parameters: Parameters = Object.fromEntries(pairs.filter(([, value]) => value));
  const identity = withoutHeaders(headers, (name) => !name.startsWith('impersonate-'));
  const key = JSON.stringify([path, parameters.labelSelector, parameters.fieldSelector, encoding, identity]);
  return { request, form: formOf(request, parameters), path, parameters, key };
}

/** The resourceVersion after which a watch has every event. Nothing for one that begins with the objects. */
export function startOf({ parameters: { resourceVersion, sendInitialEvents } }: Query): string | undefined {
  return sendInitialEvents || resourceVersion === '0' ? undefined : resourceVersion;
}

export const selectorsOf = ({ parameters: { labelSelector, fieldSelector } }: Query): Parameters => ({
  labelSelector,
  fieldSelector,
});

export function targetOf(path: string, parameters: Parameters): string {
  const given = Object.entries(parameters).filter((pair): pair is [string, string] => pair[1] !== undefined);
  return given.length > 0 ? `${path}?${new URLSearchParams(given).toString()}` : path;
}
