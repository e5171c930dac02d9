import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { ignore } from '../../base/ignore.js';
import { WRITE_QUERY } from '../../kube/apply.js';
import { CRDS, ON_OWN_SANDBOX } from '../../kube/crd.js';
import { endToEndHeaders, type RawHeaders, withoutHeaders } from '../../kube/headers.js';
import { parseRequestInfo } from '../../kube/request-info.js';
import { LARGE_CRD_BYTES } from '../large-crds.js';
import type { Backend, FrontModel } from './model.js';
import { type Reply, unreachable } from './replies.js';
import { type Call, MAX_HEAD_BYTES } from './server.js';
import type { Tunnel } from './tunnel.js';

const REPLACED_HEADERS = new Set(['host', 'authorization', 'expect']);

export interface Relay {
  readonly id: string;
  readonly backend: Backend;
  readonly target: string;
  /** Matches the names, in lower case, of further headers to leave out. */
  readonly dropped?: RegExp;
  /** Whom the call is made as, unless the administrator. */
  readonly user?: string | undefined;
  /** A GET that comes first. If it has the status `failure`, the caller gets `reply`. */
  readonly check?: { readonly target: string; readonly failure: number; readonly reply: Reply };
}

export interface Exchange extends Call {
  /** Rancher's own headers, which every answer gets. */
  readonly stamp: RawHeaders;
}

export function sendReply({ respond, stamp }: Exchange, { status, type, location, body }: Reply): void {
  const content = type ? ['Content-Type', type, 'Content-Length', String(Buffer.byteLength(body))] : [];
  if (location) content.push('Location', location);
  respond(status, [...stamp, ...content]).end(body);
}

function hasOpenEndedBody({ request }: Exchange): boolean {
  if (request.headers['content-length']) return false;
  return 'stream' in request ? !request.stream.endAfterHeaders : 'transfer-encoding' in request.headers;
}

function headersFor(exchange: Exchange, { backend, dropped, user }: Relay): string[] {
  const { request, upgrade } = exchange;
  const headers = withoutHeaders(
    endToEndHeaders(request.rawHeaders, REPLACED_HEADERS),
    (name) => name.startsWith(':') || !!dropped?.test(name),
  );
  headers.push('Host', new URL(backend.url).host, 'Authorization', `Bearer ${backend.token}`);
  if (user) headers.push('Impersonate-User', user);
  if (upgrade !== undefined) headers.push('Connection', 'Upgrade', 'Upgrade', upgrade);
  if (hasOpenEndedBody(exchange)) headers.push('Transfer-Encoding', 'chunked');
  // Node would make up a chunked body, whose last chunk would end up in an upgraded stream.
  else if (request.method !== 'GET' && !request.headers['content-length'])
    headers.push('Content-Length', '0');
  return headers;
}

function splice(exchange: Exchange, answer: IncomingMessage, far: Socket, early: Buffer): void {
  const near = exchange.request.socket;
  exchange.respond(101, [...exchange.stamp, ...answer.rawHeaders]).write(early);
  // Each direction ends by itself, so that one side can finish sending and still read.
  near.allowHalfOpen = far.allowHalfOpen = true;
  near.pipe(far).pipe(near);
  near.on('close', () => far.destroySoon());
  far.on('error', ignore).on('close', () => near.destroySoon());
}

function passOn({ respond, stamp }: Exchange, answer: IncomingMessage): void {
  const body = respond(answer.statusCode ?? 502, [...stamp, ...endToEndHeaders(answer.rawHeaders)]);
  answer.on('error', (error) => body.destroy(error)).pipe(body.on('error', ignore));
}

/** A cut on either side is a cut on the other. */
function stream(exchange: Exchange, route: Relay, tunnel: Tunnel, bodyLimit: number): void {
  const { request, outlet, upgrade } = exchange;
  const call = tunnel.request(route.backend.url, {
    ca: route.backend.ca,
    method: request.method,
    path: route.target,
    maxHeaderSize: MAX_HEAD_BYTES,
    headers: headersFor(exchange, route),
  });
  call.maxHeadersCount = 0;
  const leave = () => call.destroy();
  outlet.on('close', leave);
  // The rest of the body has to go somewhere, or the caller never gets this answer, or its next one.
  call.on('close', () => upgrade ?? request.unpipe(call).resume());
  let isAnswered = false;
  call.on('error', (error) => isAnswered || sendReply(exchange, unreachable(error)));
  call.on('response', (answer) => {
    isAnswered = true;
    answer.on('end', () => outlet.off('close', leave));
    passOn(exchange, answer);
  });
  if (upgrade === undefined) {
    let bytes = 0;
    // Before the pipe's own listener, so that the API server never gets the whole of such a body.
    request.on('data', (chunk: Buffer) => {
      if ((bytes += chunk.length) > bodyLimit) call.destroy(new Error('http: request body too large'));
    });
    return void request.pipe(call);
  }
  call.end().on('upgrade', (answer, far, early) => {
    isAnswered = true;
    outlet.off('close', leave);
    splice(exchange, answer, far, early);
  });
}

function statusOf({ url, ca, token }: Backend, path: string, tunnel: Tunnel): Promise<number | undefined> {
  const call = tunnel.request(url, { ca, path, headers: { authorization: `Bearer ${token}` } });
  return new Promise((resolve, reject) => {
    call
      .on('response', (answer) => resolve(answer.resume().statusCode))
      .on('error', reject)
      .end();
  });
}

const isLargeCrdOfOurs = ({ request: { method, headers } }: Exchange, { target, user }: Relay) =>
  method === 'POST' &&
  target === `${CRDS}?${WRITE_QUERY}&${ON_OWN_SANDBOX}` &&
  Number(headers['content-length']) >= LARGE_CRD_BYTES &&
  !(user ?? headers['impersonate-user']);

/** Streams one call to an API server and back, if it passes its check. */
export async function relay(
  exchange: Exchange,
  route: Relay,
  tunnel: Tunnel,
  model: FrontModel,
): Promise<void> {
  const { id, target, check, backend } = route;
  let hasLeft = false;
  const over = new Promise((resolve) => exchange.outlet.once('close', () => resolve((hasLeft = true))));
  const call = { ...parseRequestInfo(exchange.request.method ?? '', target), id, target };
  for (const step of model.beforeRelay) await step(call, over);
  if (check && (await statusOf(backend, check.target, tunnel)) === check.failure)
    return sendReply(exchange, check.reply);
  if (hasLeft) return;
  const largeCrds = isLargeCrdOfOurs(exchange, route) && model.largeCrdsOf?.(backend);
  if (!largeCrds) return stream(exchange, route, tunnel, model.bodyLimit(call));
  const { status, headers, body } = await largeCrds.create(target, await buffer(exchange.request));
  exchange.respond(status, [...exchange.stamp, ...endToEndHeaders(headers)]).end(body);
}
