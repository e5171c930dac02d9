import { finished, type Readable, type Writable } from 'node:stream';
import { onAbort } from '../../base/abort.js';
import { abortedError } from '../../base/errors.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import { endOfTurn } from '../turn.js';
import { headTimeoutMs } from './deadlines.js';
import { ResponseStream } from './response-stream.js';

/** What an exchange needs of the connection or stream that carries it. */
export interface Carrier {
  /** The reader wants more, after `addBody` gave `false`. */
  resume(): void;
  /** Stops the call. An upload must not look complete to the server. */
  cancel(): void;
}

/** One call on its way. An answer that is whole by the end of the turn becomes a Buffer, which spares most calls a stream. */
export class Exchange {
  readonly response: Promise<ApiResponse>;
  readonly #carrier: Carrier;
  #resolve!: (response: ApiResponse) => void;
  #reject!: (error: Error) => void;
  #headTimer: NodeJS.Timeout | undefined;
  #upload: Readable | undefined;
  #hasHead = false;
  #isOver = false;
  #early: Buffer[] = [];
  #stream: ResponseStream | undefined;

  constructor(request: ApiRequest, carrier: Carrier) {
    this.#carrier = carrier;
    this.response = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    const limitMs = headTimeoutMs(request);
    if (limitMs) this.#headTimer = setTimeout(() => this.#abandon(new Error('it timed out')), limitMs);
    onAbort(request.signal, () => this.#abandon());
  }

  get isOver(): boolean {
    return this.#isOver;
  }

  /** Sends a streamed body to `sink`, which is ended only if the body is whole. */
  upload<Sink extends Writable>(body: Readable, sink: Sink): Sink {
    this.#upload = body;
    sink.on('drain', () => body.resume());
    body.on('data', (chunk: Buffer) => {
      this.#headTimer?.refresh();
      if (!this.#isOver && !(sink.writable && sink.write(chunk))) body.pause();
    });
    finished(body.resume(), (error) => {
      if (error || this.#isOver) return this.#abandon(error ?? undefined);
      this.#upload = undefined;
      sink.end();
    });
    return sink;
  }

  begin(status: number, headers: string[]): void {
    this.#hasHead = true;
    this.#stopWaiting();
    void endOfTurn().then(() => {
      const whole = () => (this.#early.length === 1 ? this.#early[0]! : Buffer.concat(this.#early));
      const body = this.#stream ?? (this.#isOver ? whole() : this.#startStream());
      return this.#resolve({ status, headers, body });
    });
  }

  /** `false` asks the carrier to pause. */
  addBody(chunk: Buffer): boolean {
    if (this.#isOver) return true;
    return this.#stream ? this.#stream.push(chunk) : this.#early.push(chunk) > 0;
  }

  end(): void {
    if (this.#close()) this.#stream?.push(null);
  }

  /** For an upgrade, whose answer is the connection itself. */
  endWith(response: ApiResponse): void {
    if (this.#close()) this.#resolve(response);
  }

  fail(error: Error): void {
    if (!this.#close()) return;
    if (this.#hasHead) (this.#stream ?? this.#startStream()).cut(error);
    else this.#reject(error);
  }

  #abandon(reason?: Error): void {
    if (this.#isOver) return;
    const error = reason ?? abortedError();
    this.fail(error);
    this.#stream?.destroy(error);
    this.#carrier.cancel();
  }

  /** True the first time. */
  #close(): boolean {
    if (this.#isOver) return false;
    this.#isOver = true;
    this.#stopWaiting();
    this.#upload?.destroy();
    return true;
  }

  #stopWaiting(): void {
    clearTimeout(this.#headTimer);
    this.#headTimer = undefined;
  }

  #startStream(): ResponseStream {
    // Once we are done the connection serves someone else, whose pause we must not lift.
    const resume = () => this.#isOver || this.#carrier.resume();
    const body = (this.#stream = new ResponseStream(resume, () => this.#abandon()));
    for (const chunk of this.#early.splice(0)) body.push(chunk);
    return body;
  }
}
