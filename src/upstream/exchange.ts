import type { Duplex } from 'node:stream';
import { abortedError } from '../base/errors.js';
import { EMPTY_BODY } from '../kube/body.js';
import type { ApiResponse } from '../kube/handler.js';
import type { Hangup } from '../kube/hangup.js';
import { endToEndHeaders } from '../kube/headers.js';
import { endOfTurn } from '../kube/turn.js';
import type { Outgoing, Receiver } from './line.js';
import type { Line, Pool } from './pool.js';
import { ResponseStream } from './response-stream.js';

const decodeHeaders = (raw: readonly (Buffer | string)[]) =>
  raw.map((part) => (typeof part === 'string' ? part : part.toString('latin1')));

/** One request on one line. An answer that is whole by the end of the turn becomes a Buffer, which spares most calls a stream. */
class Exchange implements Receiver {
  readonly #pool: Pool;
  readonly #line: Line;
  readonly #resolve: (response: ApiResponse) => void;
  readonly #reject: (error: Error) => void;
  #status = 0;
  #headers: (Buffer | string)[] = [];
  #early: Buffer[] = [];
  #stream: ResponseStream | undefined;
  #resume: (() => void) | undefined;
  #abort: ((error: Error) => void) | undefined;
  #over = false;

  constructor(
    pool: Pool,
    line: Line,
    resolve: (response: ApiResponse) => void,
    reject: (error: Error) => void,
  ) {
    this.#pool = pool;
    this.#line = line;
    this.#resolve = resolve;
    this.#reject = reject;
  }

  abandon(): void {
    if (this.#over) return;
    const error = abortedError();
    this.onError(error);
    this.#stream?.destroy(error);
    this.#abort?.(error);
  }

  onConnect(abort: (error: Error) => void): void {
    if (this.#over) abort(abortedError());
    this.#abort = abort;
  }

  onHeaders(status: number, headers: (Buffer | string)[], resume: () => void): boolean {
    if (status < 200) return true;
    this.#status = status;
    this.#headers = headers;
    this.#resume = resume;
    void endOfTurn().then(() => this.#answer());
    return true;
  }

  onData(chunk: Buffer): boolean {
    if (this.#stream) return this.#stream.push(chunk);
    this.#early.push(chunk);
    return true;
  }

  onComplete(): void {
    if (this.#over) return;
    this.#over = true;
    this.#pool.giveBack(this.#line);
    this.#stream?.push(null);
  }

  onUpgrade(status: number, headers: (Buffer | string)[] | null, tunnel: Duplex): void {
    if (this.#over) return void tunnel.destroy();
    this.#over = true;
    this.#pool.drop(this.#line);
    this.#resolve({ status, headers: decodeHeaders(headers ?? []), body: EMPTY_BODY, tunnel });
  }

  onError(error: Error): void {
    if (this.#over) return;
    this.#over = true;
    this.#pool.drop(this.#line);
    if (this.#status === 0) this.#reject(error);
    else (this.#stream ?? this.#startStream()).cut(error);
  }

  #answer(): void {
    const whole = () => (this.#early.length === 1 ? this.#early[0]! : Buffer.concat(this.#early));
    const body = this.#stream ?? (this.#over ? whole() : this.#startStream());
    this.#resolve({ status: this.#status, headers: endToEndHeaders(decodeHeaders(this.#headers)), body });
  }

  #startStream(): ResponseStream {
    // Once we are done the line serves someone else, whose pause we must not lift.
    const resume = () => this.#over || this.#resume?.();
    const body = (this.#stream = new ResponseStream(resume, () => this.abandon()));
    for (const chunk of this.#early.splice(0)) body.push(chunk);
    return body;
  }
}

export function exchange(pool: Pool, line: Line, options: Outgoing, hangup: Hangup): Promise<ApiResponse> {
  return new Promise((resolve, reject) => {
    const handler = new Exchange(pool, line, resolve, reject);
    hangup.subscribe(() => handler.abandon());
    if (!hangup.happened) line.client.dispatch(options, handler);
  });
}
