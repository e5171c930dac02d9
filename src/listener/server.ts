import {
  createServer as createHttpServer,
  type IncomingMessage,
  type Server,
  ServerResponse,
} from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import type { Duplex } from 'node:stream';
import { codeOf } from '../base/errors.js';
import type { ApiRequest, ApiResponse, Handler } from '../kube/handler.js';
import { Hangup } from '../kube/hangup.js';
import { MAX_HEAD_BYTES } from '../kube/headers.js';
import { whyUnsafe } from '../kube/request-target.js';
import { failureResponse, statusResponse, unsafeTargetResponse } from '../kube/status.js';
import { endOfTurn } from '../kube/turn.js';
import type { KeyPair } from '../pki/authority.js';
import type { Admission } from './admission.js';
import { detachBody, IncomingCall, toApiRequest } from './incoming.js';
import { respond } from './respond.js';
import type { StaticFiles } from './static-files.js';
import { closeGently, splice, writeRawHead } from './tunnel.js';

export interface ServerParts {
  readonly handler: Handler;
  readonly admission: Admission;
  readonly tls: KeyPair | undefined;
  readonly staticFiles: StaticFiles | undefined;
}

function refusalOf(incoming: IncomingMessage, admission: Admission): ApiResponse | undefined {
  const unsafe = whyUnsafe(incoming.url ?? '');
  return admission(incoming.rawHeaders) ?? (unsafe ? unsafeTargetResponse(unsafe) : undefined);
}

/** Nothing when the call has hung up, which is also how an injected fault drops a connection. */
async function ask(handler: Handler, request: ApiRequest): Promise<ApiResponse | undefined> {
  try {
    return await handler(request);
  } catch (error) {
    return request.hangup.happened ? undefined : failureResponse(error);
  }
}

async function serveCall(
  parts: ServerParts,
  incoming: IncomingMessage,
  outgoing: ServerResponse,
): Promise<void> {
  await endOfTurn();
  if (incoming.socket.destroyed) return;
  const refusal = refusalOf(incoming, parts.admission);
  if (refusal) return respond(outgoing, refusal);
  if (parts.staticFiles?.(incoming, outgoing)) return;

  const hangup = new Hangup();
  const body = detachBody(incoming);
  const onClose = () => {
    if (!outgoing.writableFinished) hangup.trigger();
    body?.destroy();
  };
  outgoing.on('close', onClose);
  // A pipelined call that still waits for its turn hears nothing from Node.
  if (!outgoing.socket) {
    incoming.socket.setMaxListeners(0).once('close', onClose);
    outgoing.once('socket', () => incoming.socket.off('close', onClose));
  }

  const response = await ask(parts.handler, toApiRequest(incoming, hangup, body));
  if (response) respond(outgoing, response);
  else outgoing.destroy();
}

/** Node has let go of an upgraded connection, so an ordinary answer needs its own wiring. */
function refuseUpgrade(incoming: IncomingMessage, response: ApiResponse): void {
  const { socket } = incoming;
  const outgoing = new ServerResponse(incoming);
  outgoing.shouldKeepAlive = false;
  outgoing.assignSocket(socket);
  socket.on('drain', () => outgoing.emit('drain')).resume();
  outgoing.on('finish', () => closeGently(socket));
  if (socket.destroyed) outgoing.destroy();
  respond(outgoing, response);
}

async function serveUpgrade(parts: ServerParts, incoming: IncomingMessage, head: Buffer): Promise<void> {
  const { socket } = incoming;
  socket.on('error', () => {});
  const refusal = refusalOf(incoming, parts.admission);
  if (refusal) return refuseUpgrade(incoming, refusal);

  socket.allowHalfOpen = true;
  if (head.length > 0) socket.unshift(head);
  const hangup = new Hangup();
  const leave = () => hangup.trigger();
  socket.once('close', leave).once('end', leave);

  const response = await ask(
    parts.handler,
    toApiRequest(incoming, hangup, undefined, incoming.headers.upgrade),
  );
  if (!response) return void socket.destroy();
  if (!response.tunnel) return refuseUpgrade(incoming, response);
  socket.off('close', leave).off('end', leave);
  writeRawHead(socket, response.status, response.headers);
  splice(socket, response.tunnel);
}

function answerRaw(socket: Duplex, { status, headers, body }: ApiResponse): void {
  writeRawHead(socket, status, [...headers, 'Connection', 'close']);
  socket.write(body);
  closeGently(socket);
}

function answerBadRequest(error: Error, socket: Duplex): void {
  // The parser goes on failing while the rest of a refused request drains.
  if (socket.writableEnded) return;
  const code = codeOf(error) ?? '';
  const isAnswering =
    '_httpMessage' in socket &&
    socket['_httpMessage'] instanceof ServerResponse &&
    socket['_httpMessage'].headersSent;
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

/** A server that turns requests into calls of `handler`. It is not listening yet. */
export function createLocalServer(parts: ServerParts): Server {
  const options = {
    IncomingMessage: IncomingCall,
    maxHeaderSize: MAX_HEAD_BYTES,
    requireHostHeader: false,
    noDelay: true,
    // An operator at a breakpoint, or a long upload, must not lose its connection to us.
    requestTimeout: 0,
    headersTimeout: 0,
    keepAliveTimeout: 0,
  };
  const server: Server = parts.tls
    ? createHttpsServer({ ...options, ...parts.tls })
    : createHttpServer(options);
  server.maxHeadersCount = 0;
  return server
    .on(
      'request',
      (incoming, outgoing) => void serveCall(parts, incoming, outgoing).catch(() => outgoing.destroy()),
    )
    .on(
      'upgrade',
      (incoming, socket, head) => void serveUpgrade(parts, incoming, head).catch(() => socket.destroy()),
    )
    .on('clientError', answerBadRequest)
    .on('checkExpectation', (_, outgoing: ServerResponse) => {
      respond(
        outgoing,
        statusResponse(417, 'only "Expect: 100-continue" is understood. Leave the header out.'),
      );
    })
    .on('connect', (_, socket) => {
      socket.on('error', () => {});
      answerRaw(
        socket,
        statusResponse(405, 'this is no forward proxy. Use its URL as the server in your kubeconfig.'),
      );
    });
}
