import { createServer, type Http2Server, type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { PassThrough, type Readable } from 'node:stream';
import type { ApiRequest } from '../../kube/handler.js';
import { HTTP2_LIMITS, fromHttp2Headers } from '../http2.js';
import { endOfTurn, pacer } from '../turn.js';
import { ask, refusalOf, type Service } from './call.js';
import { answerOnStream, cutStream } from './http2-answer.js';

const MAX_STREAMS = 100_000;
/** Node would close the whole connection over a larger header. Told of the limit, client-go fails only that call. */
const MAX_HEAD_BYTES = 65_535;

/** In a burst, the server then works on the first watches while we prepare the rest, and other calls can pass. */
const paceWatches = pacer(8);

/** Node also ends a stream that the caller has reset, and half an upload must not pass for a whole one. */
function detachBody(stream: ServerHttp2Stream): Readable {
  const body = stream.pipe(new PassThrough(), { end: false });
  stream.on('end', () => (stream.aborted ? body.destroy() : body.end()));
  stream.on('finish', () => body.destroy()).on('close', () => body.destroy());
  return body.on('error', () => {}).on('close', () => stream.unpipe(body).resume());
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
  if (target.includes('watch=')) await paceWatches();
  if (stream.closed || stream.destroyed) return;
  const headers = [...fromHttp2Headers(rawHeaders)];
  if (authority !== undefined && authority !== head.host) headers.push('host', authority);
  const refusal = refusalOf(service, method, target, headers);
  if (refusal) return answerOnStream(stream.resume(), refusal);

  const hangup = new AbortController();
  stream.on('aborted', () => hangup.abort()).on('close', () => stream.headersSent || hangup.abort());
  if (head.expect?.toLowerCase() === '100-continue') stream.additionalHeaders({ ':status': 100 });
  const isEmpty = stream.endAfterHeaders || stream.readableEnded || head['content-length'] === '0';
  const body = isEmpty ? undefined : detachBody(stream);
  const response = await ask(service, { method, target, headers, body, signal: hangup.signal, socket });
  if (response) answerOnStream(stream, response);
  else cutStream(stream);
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
      stream.on('error', () => {});
      serveStream(service, stream, { head, rawHeaders, socket }).catch(() => cutStream(stream));
    });
  });
}
