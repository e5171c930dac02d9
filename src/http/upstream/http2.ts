import {
  type ClientHttp2Session,
  type ClientHttp2Stream,
  connect,
  constants,
  type Settings,
} from 'node:http2';
import type { Socket } from 'node:net';
import { explain } from '../../base/errors.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import { endToEndHeaders, headerValue, MAX_HEAD_BYTES } from '../../kube/headers.js';
import { fromHttp2Headers, HTTP2_LIMITS, toHttp2Headers } from '../http2.js';
import { CallNotTaken, type Connection, ConnectionLost } from './connection.js';
import { Exchange } from './exchange.js';
import { watchLiveness } from './liveness.js';

/** The most that one stalled reader makes us hold. It is twice client-go's, as Node renews it only when half is used. */
const STREAM_WINDOW_BYTES = 8 * 2 ** 20;
/** As in client-go, so that only the streams' own windows hold the server back. */
const CONNECTION_WINDOW_BYTES = 2 ** 30;
const SETTINGS_TIMEOUT_MS = 10_000;
const IDLE_MS = 90_000;

/**
 * Node ends a stream in the same way after END_STREAM and after a reset with NO_ERROR. Only the order differs: a
 * stream that was reset is closed before its end is pushed.
 */
function watchForQuietReset(stream: ClientHttp2Stream): () => boolean {
  let wasReset: boolean | undefined;
  const push = stream.push.bind(stream);
  stream.push = (chunk: unknown) => {
    if (chunk === null) wasReset ??= stream.closed;
    return push(chunk);
  };
  return () => wasReset === true;
}

/** Carries as many calls at a time as the server allows. */
export class Http2Connection implements Connection {
  /** Resolves when the server has told its limits. A call past them would wait, unseen, for a watch to end. */
  readonly ready: Promise<void>;
  readonly #session: ClientHttp2Session;
  readonly #host: string;
  readonly #streams = new Set<ClientHttp2Stream>();
  readonly #idleTimer = setTimeout(() => this.#streams.size === 0 && this.retire(), IDLE_MS);
  #maxCalls = 1;
  #isRetired = false;
  #hasServerLeft = false;
  #goaway = { code: constants.NGHTTP2_NO_ERROR, lastStreamTaken: Infinity };
  #silence: Error | undefined;

  constructor(socket: Socket, host: string) {
    this.#host = host;
    const session = (this.#session = connect(`https://${host}`, {
      ...HTTP2_LIMITS,
      createConnection: () => socket,
      settings: {
        enablePush: false,
        initialWindowSize: STREAM_WINDOW_BYTES,
        maxHeaderListSize: MAX_HEAD_BYTES,
      },
    }));
    const giveUp = (reason: string) => {
      session.destroy((this.#silence = new Error(reason)));
      socket.destroy();
    };
    const settingsTimer = setTimeout(giveUp, SETTINGS_TIMEOUT_MS, 'it does not begin HTTP/2');
    watchLiveness(session, socket, giveUp);
    this.ready = new Promise((resolve, reject) => {
      session.on('error', reject).on('close', () => reject(new Error('it closed the connection')));
      session.once('remoteSettings', () => resolve(clearTimeout(settingsTimer)));
    });
    session
      .on('connect', () => session.destroyed || session.setLocalWindowSize(CONNECTION_WINDOW_BYTES))
      .on(
        'remoteSettings',
        ({ maxConcurrentStreams = 1 }: Settings) => (this.#maxCalls = maxConcurrentStreams || 1),
      )
      .on('goaway', (code: number, lastStreamTaken: number) => (this.#goaway = { code, lastStreamTaken }));
    // Node is about to drop what slow readers have yet to take, be it the end of a complete answer.
    socket.once('end', () => {
      this.#hasServerLeft = true;
      for (const stream of this.#streams) stream.resume();
    });
    socket.once('close', () => [settingsTimer, this.#idleTimer].forEach(clearTimeout));
  }

  get isOpen(): boolean {
    return !this.#isRetired && !this.#session.closed && !this.#session.destroyed;
  }

  get maxCalls(): number {
    return this.#maxCalls;
  }

  get hasRoom(): boolean {
    return this.#streams.size < this.#maxCalls && this.isOpen;
  }

  send(request: ApiRequest): Promise<ApiResponse> {
    const { method, target, headers, body } = request;
    // Node's own `:authority` adds ":443", which some gateways do not route, and drops IPv6's brackets.
    const head = toHttp2Headers([':method', method, ':authority', this.#host, ':path', target, ...headers]);
    const stream = this.#session.request(head, { endStream: !body });
    this.#streams.add(stream);
    const cancel = () => {
      // close() would first mark an unfinished upload as complete.
      if (!stream.writableEnded) stream.destroy(new Error('cancelled'));
      // One that the server has ended lasts until it has been read.
      else stream.resume().close(constants.NGHTTP2_CANCEL);
    };
    const exchange = new Exchange(request, { resume: () => stream.resume(), cancel });
    this.#receive(stream, exchange, method);
    if (Buffer.isBuffer(body)) stream.end(body);
    else if (body) exchange.upload(body, stream);
    return exchange.response;
  }

  retire(): void {
    this.#isRetired = true;
    if (this.#streams.size === 0) this.#session.close();
  }

  #receive(stream: ClientHttp2Stream, exchange: Exchange, method: string): void {
    // Node can report the first bytes before the head.
    let [bytesStated, bytesRead] = [Infinity, 0];
    stream.on('response', ({ ':status': status = 0 }, _, raw: string[] = []) => {
      const headers = endToEndHeaders(fromHttp2Headers(raw));
      bytesStated =
        method === 'HEAD' || status === 304 ? 0 : Number(headerValue(headers, 'content-length') ?? 0);
      exchange.begin(status, headers);
    });
    stream.on('data', (chunk: Buffer) => {
      bytesRead += chunk.length;
      const wantsMore = exchange.addBody(chunk);
      // A caller who has every stated byte may leave before the stream's end comes, and that is no hang-up.
      if (bytesRead === bytesStated) exchange.end();
      else if (!wantsMore && !this.#hasServerLeft) stream.pause();
    });
    const wasReset = watchForQuietReset(stream);
    stream.on('end', () => {
      // Node also ends a stream that was reset, or whose connection is gone.
      if (bytesRead >= bytesStated && !stream.destroyed && !stream.rstCode && !wasReset()) exchange.end();
      if (!stream.writableFinished && !stream.closed) stream.destroy(new Error('answered early'));
    });
    let failure: unknown;
    stream.on('error', (error: Error) => (failure = error));
    stream.on('close', () => {
      if (!exchange.isOver) exchange.fail(this.#silence ?? this.#lossOf(stream, failure));
      this.#streams.delete(stream);
      if (this.#streams.size > 0) return;
      if (this.#isRetired) this.retire();
      else this.#idleTimer.refresh();
    });
  }

  #lossOf({ id = 0, rstCode }: ClientHttp2Stream, failure: unknown): Error {
    const { code, lastStreamTaken } = this.#goaway;
    // Node gives a GOAWAY's code to every open stream, also to those that were taken.
    const wasRefused = rstCode === constants.NGHTTP2_REFUSED_STREAM && code !== rstCode;
    if (wasRefused || id > lastStreamTaken) return new CallNotTaken('it keeps turning the call away');
    return new ConnectionLost(explain(failure ?? 'it closed the connection'));
  }
}
