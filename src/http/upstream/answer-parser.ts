import { type Framing, MessageParser } from '../http1-parser.js';
import { answerHasBody } from '../http1.js';

const STATUS_LINE = /^HTTP\/1\.[01] ([1-9]\d\d)(?: [^\r\n]*)?(?:\r\n|$)/;

export interface AnswerListener {
  /** Interim answers, such as `100 Continue`, are passed over. */
  onHead(status: number, headers: string[], isHttp10: boolean): void;
  onBody(chunk: Buffer): void;
}

export class AnswerParser extends MessageParser {
  readonly #method: string;
  readonly #listener: AnswerListener;

  constructor(method: string, listener: AnswerListener) {
    super();
    this.#method = method;
    this.#listener = listener;
  }

  protected takeHead(text: string): Framing | undefined {
    const statusLine = STATUS_LINE.exec(text);
    if (!statusLine) throw this.malformed('start');
    const status = Number(statusLine[1]);
    if (status < 200 && status !== 101) return undefined;
    const headers = this.headersOf(text, statusLine[0].length);
    const framing = answerHasBody(this.#method, status) ? (this.framingOf(headers) ?? Infinity) : 0;
    this.#listener.onHead(status, headers, text.startsWith('HTTP/1.0'));
    return framing;
  }

  protected takeBody(chunk: Buffer): void {
    this.#listener.onBody(chunk);
  }

  protected mayBegin(text: string): boolean {
    return 'HTTP/'.startsWith(text.slice(0, 5));
  }

  protected malformed(part: string): Error {
    return new Error(`the ${part} of its answer is not valid HTTP/1.1`);
  }
}
