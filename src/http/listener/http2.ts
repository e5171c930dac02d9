import { createServer, type Http2Server, type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { PassThrough, type Readable } from 'node:stream';
import { ignore } from '../../base/ignore.js';
import { discard } from '../../kube/body.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import { HTTP2_LIMITS, fromHttp2Headers, toHttp2Headers } from '../http2.js';
import { endOfTurn } from '../turn.js';
import { ask, type Service, unsendable } from './call.js';
import { cut, relay } from './relay.js';

const MAX_STREAMS = 100_000;
/** Node would close the whole connection over a larger header. Told of the limit, client-go fails only that call. */
const MAX_HEAD_BYTES = 65_535;

/** Node also ends a stream that the caller has reset, and half an upload must not pass for a whole one. */
function detachBody(stream: ServerHttp2Stream): Readable {
  const body = stream.pipe(new PassThrough(), { end: false });
  stream.on('end', () => (stream.aborted ? body.destroy() : body.end()));
  stream.on('finish', () => body.destroy()).on('close', () => body.destroy());
  return body.on('error', ignore).on('close', () => stream.unpipe(body).resume());
}

function answer(stream: ServerHttp2Stream, response: ApiResponse): void {
  const { status, headers, body } = response;
  if (stream.closed || stream.destroyed) return discard(body);
  try {
    stream.respond({ ':status': status, ...toHttp2Headers(headers) });
  } catch (error) {
    return answer(stream, unsendable(response, error));
  }
  // Node has ended an answer that can have no body.
  if (stream.writableEnded) discard(body);
  else relay(body, stream);
}

interface Arrival extends Pick<ApiRequest, 'socket'> {
  readonly head: IncomingHttpHeaders;
  readonly rawHeaders: readonly string[];
}

async function serveStream(
  service: Service,
  stream: ServerHttp2Stream,
  { head, rawHeaders, socket }: Arrival,
): Promise<void> {
  const { ':method': method = '', ':path': target = '', ':authority': authority } = head;
  await endOfTurn();
  if (stream.closed || stream.destroyed) return;
  const headers = [...fromHttp2Headers(rawHeaders)];
  if (authority !== undefined && authority !== head.host) headers.push('host', authority);

  const hangup = new AbortController();
  stream.on('aborted', () => hangup.abort()).on('close', () => stream.headersSent || hangup.abort());
  if (head.expect?.toLowerCase() === '100-continue') stream.additionalHeaders({ ':status': 100 });
  const isEmpty = stream.endAfterHeaders || stream.readableEnded || head['content-length'] === '0';
  const body = isEmpty ? undefined : detachBody(stream);
  const response = await ask(service, { method, target, headers, body, signal: hangup.signal, socket });
  if (response) answer(stream, response);
  else cut(stream);
}

/**
 * It does not listen. It is handed its connections, after TLS. The windows for uploads stay at 64 KiB: Node does
 * not read while it waits to write, so with a client that is Node too, two full sockets would wait for ever.
 */
export function http2Server(service: Service): Http2Server {
  const options = {
    ...HTTP2_LIMITS,
    settings: {
      maxConcurrentStreams: MAX_STREAMS,
      maxHeaderListSize: MAX_HEAD_BYTES,
    },
    // An operator that stops cancels all of its watches at once, which would look like an attack.
    streamResetBurst: MAX_STREAMS,
  };
  return createServer(options).on('session', (session) => {
    // A session's socket throws when it is read after the end.
    const socket = { localPort: session.socket.localPort, remotePort: session.socket.remotePort };
    session.on('stream', (stream, head, _, rawHeaders: string[] = []) => {
      stream.on('error', ignore);
      serveStream(service, stream, { head, rawHeaders, socket }).catch(() => cut(stream));
    });
  });
}
