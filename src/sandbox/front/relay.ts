import type { IncomingMessage, ServerResponse } from 'node:http';
import { type Agent, request as httpsRequest } from 'node:https';
import { type Duplex, pipeline } from 'node:stream';
import { explain } from '../../base/errors.js';
import { endToEndHeaders, withoutHeaders } from '../../kube/headers.js';
import type { Backend } from './model.js';
import { type Reply, textReply } from './replies.js';

/** Above the API server's own 1 MiB, so that it is the one to refuse. */
export const MAX_HEAD_BYTES = 2 * 1024 * 1024;

const REPLACED_HEADERS = new Set(['host', 'authorization', 'expect']);

export interface Relay {
  readonly backend: Backend;
  readonly target: string;
  readonly dropsImpersonation: boolean;
}

export interface Exchange {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** Rancher's own headers, which every answer gets. */
  readonly stamp: readonly string[];
  readonly isUpgrade: boolean;
}

export function sendReply({ response, stamp }: Exchange, { status, type, body }: Reply): void {
  const length = String(Buffer.byteLength(body));
  response.writeHead(status, [...stamp, 'Content-Type', type, 'Content-Length', length]).end(body);
}

function headersFor({ request, isUpgrade }: Exchange, { backend, dropsImpersonation }: Relay): string[] {
  const passed = endToEndHeaders(request.rawHeaders, REPLACED_HEADERS);
  const headers = withoutHeaders(passed, (name) => dropsImpersonation && name.startsWith('impersonate-'));
  headers.push('Host', new URL(backend.url).host, 'Authorization', `Bearer ${backend.token}`);
  if (isUpgrade) headers.push('Connection', 'Upgrade', 'Upgrade', request.headers.upgrade ?? '');
  if (request.headers['transfer-encoding']) headers.push('Transfer-Encoding', 'chunked');
  // Node would make up a chunked body, whose last chunk would end up in an upgraded stream.
  else if (request.method !== 'GET' && !request.headers['content-length'])
    headers.push('Content-Length', '0');
  return headers;
}

function splice({ request, stamp }: Exchange, answer: IncomingMessage, far: Duplex, early: Buffer): void {
  const near = request.socket;
  const fields = [...stamp, ...answer.rawHeaders].map((text, index) => text + (index % 2 ? '\r\n' : ': '));
  near.write(`HTTP/1.1 101 Switching Protocols\r\n${fields.join('')}\r\n`, 'latin1');
  near.write(early);
  // Each direction ends by itself, so that one side can finish sending and still read.
  near.allowHalfOpen = far.allowHalfOpen = true;
  pipeline(near, far, () => {});
  pipeline(far, near, () => {});
}

/** Streams one call to an API server and back. A cut on either side is a cut on the other. */
export function relay(exchange: Exchange, route: Relay, agent: Agent): void {
  const { request, response, stamp, isUpgrade } = exchange;
  const call = httpsRequest(route.backend.url, {
    agent,
    ca: route.backend.ca,
    method: request.method,
    path: route.target,
    maxHeaderSize: MAX_HEAD_BYTES,
    headers: headersFor(exchange, route),
  });
  call.maxHeadersCount = 0;
  const leave = () => response.writableFinished || call.destroy();
  response.on('close', leave);
  // The rest of the body has to go somewhere, or the caller never gets this answer, or its next one.
  call.on('close', () => isUpgrade || request.unpipe(call).resume());
  call.on('error', (error) => {
    if (!response.headersSent) sendReply(exchange, textReply(502, explain(error)));
  });
  call.on('response', (answer) => {
    response.writeHead(answer.statusCode ?? 502, [...stamp, ...endToEndHeaders(answer.rawHeaders)]);
    // A quiet watch has no body yet to carry its head out.
    if (!answer.headers['content-length']) response.flushHeaders();
    pipeline(answer, response, () => {});
  });
  if (!isUpgrade) return void request.pipe(call);
  call.end().on('upgrade', (answer, far, early) => {
    response.off('close', leave).detachSocket(request.socket);
    splice(exchange, answer, far, early);
  });
}
