import { METHODS } from 'node:http';
import { connectionOptions, headerValue, type RawHeaders } from '../../kube/headers.js';
import { type Framing, MessageParser } from '../http1-parser.js';

/** Some clients send a line break after a body. */
const REQUEST_LINE = /^[\r\n]*([A-Z_-]+) +([!-~]+) +HTTP\/1\.([01])(?:\r\n|$)/;
const START_OF_REQUEST = /^[\r\n]*[A-Z_-]*(?: |$)/;
const KNOWN_METHODS = new Set(METHODS);

/** Java and curl offer these on ordinary calls. */
const DECLINED_UPGRADE = /^(?:h2c$|TLS\/|$)/;

export interface RequestHead {
  readonly method: string;
  readonly target: string;
  readonly headers: RawHeaders;
  readonly isHttp10: boolean;
  readonly hasBody: boolean;
  /** An offer that we pass on. One that comes with a body is declined. */
  readonly upgrade: string | undefined;
  /** No other request may follow on its connection. */
  readonly isLast: boolean;
}

export interface RequestListener {
  onHead(head: RequestHead): void;
  onBody(chunk: Buffer): void;
}

export class RequestParser extends MessageParser {
  readonly #listener: RequestListener;

  constructor(listener: RequestListener) {
    super();
    this.#listener = listener;
  }

  protected takeHead(text: string): Framing | undefined {
    if (text === '') return undefined;
    const line = REQUEST_LINE.exec(text);
    if (!line || !KNOWN_METHODS.has(line[1]!)) throw this.malformed('start');
    const [method, target, isHttp10] = [line[1]!, line[2]!, line[3] === '0'];
    const headers = this.headersOf(text, line[0].length);
    const framing = this.framingOf(headers) ?? 0;
    const hasBody = framing !== 0;
    const options = connectionOptions(headers);
    const offer = options.includes('upgrade') && !hasBody ? headerValue(headers, 'upgrade') : undefined;
    const upgrade = offer === undefined || DECLINED_UPGRADE.test(offer) ? undefined : offer;
    const closes = options.includes('close') || (isHttp10 && !options.includes('keep-alive'));
    const isLast = closes || upgrade !== undefined || method === 'CONNECT';
    this.#listener.onHead({ method, target, headers, isHttp10, hasBody, upgrade, isLast });
    return framing;
  }

  protected takeBody(chunk: Buffer): void {
    this.#listener.onBody(chunk);
  }

  protected mayBegin(text: string): boolean {
    return START_OF_REQUEST.test(text);
  }

  protected malformed(part: string): Error {
    return new Error(`the ${part} of the request is not valid HTTP/1.1`);
  }
}
