import {
  createServer,
  type IncomingMessage,
  type Server,
  type ServerResponse,
  STATUS_CODES,
} from 'node:http';
import { type Duplex, PassThrough, type Readable } from 'node:stream';
import { codeOf } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import { discard, EMPTY_BODY } from '../../kube/body.js';
import type { ApiResponse } from '../../kube/handler.js';
import { headerValue, MAX_HEAD_BYTES, withoutHeaders } from '../../kube/headers.js';
import { statusResponse } from '../../kube/status.js';
import { endOfTurn } from '../turn.js';
import { answerHasBody, headOf, respondOnSocket } from './bare-socket.js';
import { ask, type Service, unsendable } from './call.js';
import { relay } from './relay.js';
import { splice } from './tunnel.js';

/** With more unanswered calls than this, a caller who pipelines has to wait. */
const MAX_PIPELINED = 64;

/** The calls on one connection. Node does not tell one that waits for its turn when the connection closes. */
interface Caller {
  readonly unanswered: Map<ServerResponse, AbortController>;
  /** Runs when those are answered. */
  last?: () => void;
}

const callers = new WeakMap<Duplex, Caller>();

function callerOn(socket: Duplex): Caller {
  let caller = callers.get(socket);
  if (caller) return caller;
  const unanswered: Caller['unanswered'] = new Map();
  callers.set(socket, (caller = { unanswered }));
  socket.on('error', ignore).once('close', () => unanswered.forEach((hangup) => hangup.abort()));
  return caller;
}

function afterAnswers(socket: Duplex, action: () => void): void {
  const caller = callerOn(socket);
  if (caller.unanswered.size === 0) action();
  else caller.last = action;
}

const hasBody = ({ headers }: IncomingMessage) =>
  headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;

/** Destroying the message itself would close the connection before our answer is on it. */
function detachBody(incoming: IncomingMessage, outgoing: ServerResponse, signal: AbortSignal): Readable {
  const body = incoming.pipe(new PassThrough({ signal }));
  outgoing.on('close', () => body.destroy());
  return body.on('error', ignore).on('close', () => incoming.unpipe(body).resume());
}

/** With the length last, since Node garbles the bytes of a `Content-Disposition` that comes after it. */
function headersFor(method: string | undefined, { status, headers, body }: ApiResponse): string[] {
  const length =
    headerValue(headers, 'content-length') ??
    (Buffer.isBuffer(body) && answerHasBody(method, status) ? String(body.length) : undefined);
  return length
    ? [...withoutHeaders(headers, (name) => name === 'content-length'), 'Content-Length', length]
    : [...headers];
}

function answer(outgoing: ServerResponse, response: ApiResponse): void {
  const { status, body } = response;
  const { method, socket } = outgoing.req;
  if (socket.destroyed) return discard(body);
  try {
    outgoing.writeHead(status, STATUS_CODES[status], headersFor(method, response));
  } catch (error) {
    return answer(outgoing, unsendable(response, error));
  }
  // A quiet watch has no first chunk to carry its head. flushHeaders() would encode it as UTF-8.
  if (!Buffer.isBuffer(body)) outgoing.write(EMPTY_BODY);
  relay(body, outgoing);
}

function answerOnSocket(request: Parameters<typeof respondOnSocket>[0], response: ApiResponse): void {
  if (!request.socket.writable) return discard(response.body);
  // Unread bytes would hide that the caller has left.
  request.socket.resume().once('end', () => Buffer.isBuffer(response.body) || request.socket.destroy());
  relay(response.body, respondOnSocket(request, response.status, response.headers));
}

function malformed(reason: string): ApiResponse {
  const message = `the request is not valid HTTP/1.1 (${reason}). Check the client and the URL's scheme.`;
  return statusResponse(400, message);
}

async function serveCall(service: Service, incoming: IncomingMessage, outgoing: ServerResponse) {
  const { method = '', url: target = '', rawHeaders: headers, socket } = incoming;
  const caller = callerOn(socket);
  const hangup = new AbortController();
  const { signal } = hangup;
  caller.unanswered.set(outgoing, hangup);
  outgoing.on('close', () => {
    if (!outgoing.writableEnded || socket.errored) hangup.abort();
    if (caller.unanswered.size > MAX_PIPELINED) socket.resume();
    caller.unanswered.delete(outgoing);
    if (caller.unanswered.size === 0) caller.last?.();
  });
  await endOfTurn();
  if (signal.aborted) return;
  if (caller.unanswered.size > MAX_PIPELINED) socket.pause();
  // Node would take the chunks apart and leave the other coding on, unannounced.
  if (!/^(?:chunked)?$/i.test(incoming.headers['transfer-encoding'] ?? ''))
    return answer(
      outgoing.setHeader('Connection', 'close'),
      malformed('its Transfer-Encoding is not chunked'),
    );

  const body = hasBody(incoming) ? detachBody(incoming, outgoing, signal) : undefined;
  const response = await ask(service, { method, target, headers, body, signal, socket });
  if (signal.aborted) discard(response?.body ?? EMPTY_BODY);
  else if (response) answer(outgoing, response);
  else outgoing.destroy();
}

async function serveUpgrade(service: Service, incoming: IncomingMessage): Promise<void> {
  const { method = '', url: target = '', rawHeaders: headers, socket } = incoming;
  const hangup = new AbortController();
  const leave = () => hangup.abort();
  socket.on('end', leave).on('close', leave);
  const { upgrade } = incoming.headers;
  const response = await ask(service, { method, target, headers, upgrade, signal: hangup.signal, socket });
  if (!response) return void socket.destroy();
  if (!response.tunnel) return answerOnSocket(incoming, response);
  socket.off('end', leave).off('close', leave);
  respondOnSocket(incoming, response.status, response.headers);
  splice(socket, response.tunnel);
}

/** Java and curl offer h2c or TLS on ordinary calls. Those offers are declined, and any other that has a body. */
const takesUpgrade = (incoming: IncomingMessage) =>
  !/^(?:h2c$|TLS\/|$)/.test(incoming.headers.upgrade ?? '') && !hasBody(incoming);

function refuseUnreadable(error: Error, socket: Duplex): void {
  // The parser goes on failing while the rest of a refused request drains.
  if (socket.writableEnded) return;
  if (!socket.readable) return void socket.destroy();
  const { unanswered } = callerOn(socket);
  for (const [outgoing, hangup] of unanswered) {
    if (outgoing.req.complete) continue;
    if (outgoing.headersSent) return void socket.destroy();
    unanswered.delete(outgoing);
    hangup.abort();
  }
  const complaint =
    codeOf(error) === 'HPE_HEADER_OVERFLOW'
      ? statusResponse(431, 'the request line and headers are larger than the limit of 1 MiB. Send less.')
      : malformed(error.message);
  afterAnswers(socket, () => answerOnSocket({ socket }, complaint));
}

/** Nothing has a time-out: an operator at a breakpoint, or a long upload, must not lose its connection to us. */
export function http1Server(service: Service): Server {
  const options = {
    maxHeaderSize: MAX_HEAD_BYTES,
    requireHostHeader: false,
    shouldUpgradeCallback: takesUpgrade,
    requestTimeout: 0,
    headersTimeout: 0,
    keepAliveTimeout: 0,
  };
  const server = createServer(options, (incoming, outgoing) => {
    serveCall(service, incoming, outgoing).catch(() => outgoing.destroy());
  });
  server.maxHeadersCount = 0;

  function takeSocket(incoming: IncomingMessage, socket: Duplex, early: Buffer): void {
    const { method, url, httpVersion, rawHeaders } = incoming;
    socket.unshift(early);
    afterAnswers(socket, () => {
      delete callerOn(socket).last;
      if (method === 'CONNECT' || takesUpgrade(incoming))
        return void serveUpgrade(service, incoming).catch(() => socket.destroy());
      // Node 20 hands over the socket for every offer, so the call is read once more, without it.
      const headers = withoutHeaders(rawHeaders, (name) => name === 'upgrade');
      socket.unshift(headOf(`${method} ${url} HTTP/${httpVersion}`, headers));
      server.emit('connection', socket);
    });
  }

  return server
    .on('upgrade', takeSocket)
    .on('connect', takeSocket)
    .on('clientError', refuseUnreadable)
    .on('checkExpectation', (_, outgoing: ServerResponse) =>
      answer(
        outgoing,
        statusResponse(417, 'only "Expect: 100-continue" is understood. Leave the header out.'),
      ),
    );
}
