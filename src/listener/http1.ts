import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { type Duplex, PassThrough, type Readable } from 'node:stream';
import { codeOf } from '../base/errors.js';
import { Hangup } from '../kube/hangup.js';
import { MAX_HEAD_BYTES, withoutHeaders } from '../kube/headers.js';
import { statusResponse } from '../kube/status.js';
import { endOfTurn } from '../kube/turn.js';
import { ask, noForwardProxy, refusalOf, type Service } from './call.js';
import { respond } from './respond.js';
import type { StaticFiles } from './static-files.js';
import { answerRaw, rawHead, serveUpgrade } from './tunnel.js';

const ignore = (): void => {};

/** The unfinished calls of each connection. There are several when a caller pipelines. */
const callsByConnection = new WeakMap<Duplex, Map<ServerResponse, () => void>>();

/** A pipelined call that still waits for its turn hears nothing from Node when the connection closes. */
function whenOver(socket: Duplex, outgoing: ServerResponse, listener: () => void): void {
  const calls = callsByConnection.get(socket) ?? new Map<ServerResponse, () => void>();
  if (!callsByConnection.has(socket)) {
    callsByConnection.set(socket, calls);
    socket.once('close', () => calls.forEach((end) => end()));
  }
  calls.set(outgoing, listener);
  outgoing.on('close', () => calls.delete(outgoing) && listener());
}

function hasBody({ headers }: IncomingMessage): boolean {
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
}

/** Destroying the message itself would close the connection before our answer is on it. */
function detachBody(incoming: IncomingMessage): Readable {
  const body = incoming.pipe(new PassThrough());
  return body.on('error', ignore).on('close', () => incoming.unpipe(body).resume());
}

async function serveCall(
  service: Service,
  staticFiles: StaticFiles | undefined,
  incoming: IncomingMessage,
  outgoing: ServerResponse,
): Promise<void> {
  const { method = '', url: target = '', rawHeaders: headers, socket } = incoming;
  await endOfTurn();
  if (socket.destroyed) return;
  const hangup = new Hangup();
  let body: Readable | undefined;
  whenOver(socket, outgoing, () => {
    if (!outgoing.writableFinished) hangup.trigger();
    body?.destroy();
  });
  const refusal = refusalOf(service, target, headers);
  if (refusal) return respond(outgoing, refusal);
  if (staticFiles?.(incoming, outgoing)) return;

  if (hasBody(incoming)) body = detachBody(incoming);
  const response = await ask(service, { method, target, headers, body, hangup, socket });
  if (response) respond(outgoing, response);
  else outgoing.destroy();
}

/** Java and curl offer h2c or TLS on ordinary calls. Those offers are declined, and any other that has a body. */
const takesUpgrade = (incoming: IncomingMessage) =>
  !/^(?:h2c$|TLS\/)/.test(incoming.headers.upgrade ?? '') && !hasBody(incoming);

/** Node 20 hands over the bare socket for every offer, so the call is read once more, without it. */
function declineUpgrade(server: Server, incoming: IncomingMessage, early: Buffer): void {
  const { method, url, httpVersion, rawHeaders, socket } = incoming;
  const headers = withoutHeaders(rawHeaders, (name) => name === 'upgrade');
  socket.unshift(Buffer.concat([rawHead(`${method} ${url} HTTP/${httpVersion}`, headers), early]));
  server.emit('connection', socket);
}

function answerBadRequest(error: Error, socket: Duplex): void {
  // The parser goes on failing while the rest of a refused request drains.
  if (socket.writableEnded) return;
  const code = codeOf(error) ?? '';
  const isAnswering = [...(callsByConnection.get(socket)?.keys() ?? [])].some(
    ({ headersSent }) => headersSent,
  );
  if (!code.startsWith('HPE_') || code === 'HPE_INVALID_EOF_STATE' || isAnswering || !socket.writable)
    return void socket.destroy();
  answerRaw(
    socket,
    code === 'HPE_HEADER_OVERFLOW'
      ? statusResponse(431, 'the request line and headers are larger than the limit of 1 MiB. Send less.')
      : statusResponse(
          400,
          `the request is not valid HTTP/1.1 (${error.message}). Check the client and the URL's scheme.`,
        ),
  );
}

/** It does not listen. It is handed its connections. */
export function http1Server(service: Service, staticFiles: StaticFiles | undefined): Server {
  const options = {
    maxHeaderSize: MAX_HEAD_BYTES,
    requireHostHeader: false,
    shouldUpgradeCallback: takesUpgrade,
    // An operator at a breakpoint, or a long upload, must not lose its connection to us.
    requestTimeout: 0,
    headersTimeout: 0,
    keepAliveTimeout: 0,
  };
  const server = createServer(options, (incoming, outgoing) => {
    serveCall(service, staticFiles, incoming, outgoing).catch(() => outgoing.destroy());
  });
  server.maxHeadersCount = 0;
  return server
    .on('upgrade', (incoming, socket, early) => {
      if (takesUpgrade(incoming)) serveUpgrade(service, incoming, early).catch(() => socket.destroy());
      else declineUpgrade(server, incoming, early);
    })
    .on('clientError', answerBadRequest)
    .on('checkExpectation', (_, outgoing: ServerResponse) => {
      respond(
        outgoing,
        statusResponse(417, 'only "Expect: 100-continue" is understood. Leave the header out.'),
      );
    })
    .on('connect', (_, socket) => answerRaw(socket.on('error', ignore), noForwardProxy()));
}
