import type { Duplex } from 'node:stream';
import { explain } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import { EMPTY_BODY } from '../../kube/body.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import { connectionOptions, endToEndHeaders, headerValue } from '../../kube/headers.js';
import { asChunk, headerLines, LAST_CHUNK } from '../http1.js';
import { type AnswerListener, AnswerParser } from './answer-parser.js';
import { type Connection, ConnectionLost } from './connection.js';
import { type Carrier, Exchange } from './exchange.js';

/** Below the 60 s after which common load balancers drop an idle connection. */
const IDLE_MS = 30_000;

function headOf({ method, target, headers, upgrade }: ApiRequest, host: string, isChunked: boolean): string {
  let head = `${method} ${target} HTTP/1.1\r\nhost: ${host}\r\n${headerLines(headers)}`;
  if (upgrade) head += `connection: upgrade\r\nupgrade: ${upgrade}\r\n`;
  return isChunked ? `${head}transfer-encoding: chunked\r\n\r\n` : `${head}\r\n`;
}

/** How long the connection may lie idle after this answer. We close it before the server would. */
function idleMsAfter(headers: string[]): number {
  if (connectionOptions(headers).includes('close')) return 0;
  const seconds = /timeout=(\d+)/.exec(headerValue(headers, 'keep-alive') ?? '')?.[1];
  return seconds ? Math.min(IDLE_MS, (Number(seconds) - 1) * 1000) : IDLE_MS;
}

/** Carries one call at a time, and reports to `onIdle` when it can take the next. */
export class Http1Connection implements Connection, Carrier, AnswerListener {
  readonly #socket: Duplex;
  readonly #host: string;
  readonly #onIdle: (connection: Http1Connection) => void;
  #call: { request: ApiRequest; exchange: Exchange; parser: AnswerParser } | undefined;
  #switched: ApiResponse | undefined;
  #idleMs = IDLE_MS;
  #idleTimer: NodeJS.Timeout | undefined;
  #isRetired = false;

  constructor(socket: Duplex, host: string, onIdle: (connection: Http1Connection) => void) {
    this.#socket = socket.on('data', this.#read).on('end', this.#onEnd).on('close', this.#onClose);
    this.#host = host;
    this.#onIdle = onIdle;
    this.#idleTimer = setTimeout(() => this.cancel(), IDLE_MS);
  }

  get isOpen(): boolean {
    return this.#socket.writable && !this.#isRetired;
  }

  send(request: ApiRequest): Promise<ApiResponse> {
    const socket = this.#socket;
    const { body } = request;
    const exchange = new Exchange(request, this);
    this.#call = { request, exchange, parser: new AnswerParser(request.method, this) };
    clearTimeout(this.#idleTimer);

    const isChunked = !!body && !Buffer.isBuffer(body) && request.streamLength === undefined;
    // It goes out later, with the other calls of this turn.
    socket.cork();
    process.nextTick(() => socket.uncork());
    socket.write(headOf(request, this.#host, isChunked), 'latin1');
    if (Buffer.isBuffer(body)) socket.write(body);
    else if (isChunked) exchange.upload(body, socket, this.#writeChunk, () => socket.write(LAST_CHUNK));
    else if (body) exchange.upload(body, socket, (chunk) => socket.write(chunk), ignore);
    return exchange.response;
  }

  retire(): void {
    this.#isRetired = true;
    if (!this.#call && !this.#switched) this.cancel();
  }

  resume(): void {
    this.#socket.resume();
  }

  cancel(): void {
    this.#socket.destroy();
  }

  onHead(status: number, headers: string[], isHttp10: boolean): void {
    this.#idleMs = isHttp10 ? 0 : idleMsAfter(headers);
    if (status !== 101) this.#call?.exchange.begin(status, endToEndHeaders(headers));
    else if (this.#call?.request.upgrade)
      this.#switched = { status, headers, body: EMPTY_BODY, tunnel: this.#socket };
    else throw new Error('it switched protocols unasked');
  }

  onBody(chunk: Buffer): void {
    if (!this.#call?.exchange.addBody(chunk)) this.#socket.pause();
  }

  readonly #writeChunk = (chunk: Buffer) => this.#socket.write(Buffer.concat(asChunk([chunk])));

  readonly #read = (chunk: Buffer) => {
    if (!this.#call) return this.cancel();
    const { exchange, parser } = this.#call;
    try {
      const surplus = parser.read(chunk);
      if (surplus && this.#switched) this.#handOver(exchange, this.#switched, surplus);
      else if (surplus) this.#finish(exchange, surplus);
    } catch (error) {
      exchange.fail(new Error(explain(error)));
      this.cancel();
    }
  };

  #finish(exchange: Exchange, surplus: Buffer): void {
    // Not `writableLength`: over TLS a quick answer comes before Node reports the request as written.
    const isClean = surplus.length === 0 && !exchange.isUploading && !this.#socket.writableNeedDrain;
    this.#call = undefined;
    exchange.end();
    if (!isClean || this.#idleMs <= 0 || !this.isOpen) return this.cancel();
    this.#socket.resume();
    this.#idleTimer = setTimeout(() => this.cancel(), this.#idleMs);
    this.#onIdle(this);
  }

  #handOver(exchange: Exchange, response: ApiResponse, early: Buffer): void {
    this.#call = undefined;
    this.#socket.off('data', this.#read).off('end', this.#onEnd);
    this.#socket.pause().unshift(early);
    exchange.endWith(response);
  }

  readonly #onEnd = () => {
    if (this.#call?.parser.endsWithConnection) this.#call.exchange.end();
    this.cancel();
  };

  readonly #onClose = () => {
    clearTimeout(this.#idleTimer);
    this.#call?.exchange.fail(
      new ConnectionLost(explain(this.#socket.errored ?? 'it closed the connection')),
    );
  };
}
