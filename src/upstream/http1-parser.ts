import { headerValues, MAX_HEAD_BYTES } from '../kube/headers.js';

const STATUS_LINE = /^HTTP\/1\.[01] ([1-9]\d\d)(?: [^\r\n]*)?(?:\r\n|$)/;
const HEADER_LINE = /[\w!#$%&'*+.^`|~-]+:[\t -~\x80-\xff]*(?:\r\n|$)/y;
const SPACE = 0x20;
const CHUNK_SIZE_LINE = /^([\da-f]{1,12})[ \t]*(?:;[^\r\n]*)?$/i;

const END_OF_HEAD = Buffer.from('\r\n\r\n');
const END_OF_LINE = Buffer.from('\r\n');

/** What the next text is. Before it come `#bodyBytesLeft` bytes of the body. */
type Expected = 'head' | 'chunk size' | 'end of chunk' | 'trailer' | 'nothing';

export interface AnswerListener {
  /** Interim answers, such as `100 Continue`, are passed over. */
  onHead(status: number, headers: string[], isHttp10: boolean): void;
  onBody(chunk: Buffer): void;
}

const malformed = (part: string) => new Error(`the ${part} of its answer is not valid HTTP/1.1`);

/** By positions: the garbage of a match for each line would cost a twentieth of the small calls. */
function headersOf(head: string, from: number): string[] {
  const headers: string[] = [];
  for (let line = from; line < head.length; line = HEADER_LINE.lastIndex) {
    HEADER_LINE.lastIndex = line;
    if (!HEADER_LINE.test(head)) throw malformed('head');
    const colon = head.indexOf(':', line);
    let [start, end] = [colon + 1, HEADER_LINE.lastIndex];
    while (start < end && head.charCodeAt(start) <= SPACE) start++;
    while (start < end && head.charCodeAt(end - 1) <= SPACE) end--;
    headers.push(head.slice(line, colon), head.slice(start, end));
  }
  return headers;
}

/**
 * Reads one answer, and throws on anything that could be framed in two ways. Node's client and undici cost too
 * much for each call: see docs/performance.md. A test holds this parser to Node's.
 */
export class AnswerParser {
  readonly #listener: AnswerListener;
  readonly #isForHead: boolean;
  #expected: Expected = 'head';
  #bodyBytesLeft = 0;
  #unfinishedText: Buffer | undefined;

  constructor(method: string, listener: AnswerListener) {
    this.#isForHead = method === 'HEAD';
    this.#listener = listener;
  }

  /** An answer that states no length ends with its connection. */
  get endsWithConnection(): boolean {
    return this.#bodyBytesLeft === Infinity;
  }

  /** Once the answer is complete, gives the bytes that came after it. */
  read(chunk: Buffer): Buffer | undefined {
    const bytes = this.#unfinishedText ? Buffer.concat([this.#unfinishedText, chunk]) : chunk;
    this.#unfinishedText = undefined;
    let at = 0;
    while (this.#bodyBytesLeft > 0 || this.#expected !== 'nothing') {
      if (at === bytes.length) return undefined;
      at = this.#bodyBytesLeft > 0 ? this.#readBody(bytes, at) : this.#readText(bytes, at);
    }
    return bytes.subarray(at);
  }

  #readBody(bytes: Buffer, from: number): number {
    const to = Math.min(bytes.length, from + this.#bodyBytesLeft);
    this.#bodyBytesLeft -= to - from;
    this.#listener.onBody(to - from === bytes.length ? bytes : bytes.subarray(from, to));
    return to;
  }

  #readText(bytes: Buffer, from: number): number {
    const isHead = this.#expected === 'head';
    const ending = isHead ? END_OF_HEAD : END_OF_LINE;
    const to = bytes.indexOf(ending, from);
    if ((to < 0 ? bytes.length : to) - from > MAX_HEAD_BYTES)
      throw new Error('its head is larger than 1 MiB');
    if (to < 0) {
      if (isHead && !'HTTP/'.startsWith(bytes.toString('latin1', from, from + 5))) throw malformed('start');
      this.#unfinishedText = bytes.subarray(from);
      return bytes.length;
    }
    const text = bytes.toString('latin1', from, to);
    this.#expected = isHead ? this.#takeHead(text) : this.#takeLine(text);
    return to + ending.length;
  }

  #takeHead(text: string): Expected {
    const [statusLine = '', code] = STATUS_LINE.exec(text) ?? [];
    const status = Number(code);
    if (!status) throw malformed('start');
    if (status < 200 && status !== 101) return 'head';
    const headers = headersOf(text, statusLine.length);
    const hasBody = !this.#isForHead && status !== 101 && status !== 204 && status !== 304;
    const next = hasBody ? this.#takeFraming(headers) : 'nothing';
    this.#listener.onHead(status, headers, text.startsWith('HTTP/1.0'));
    return next;
  }

  #takeFraming(headers: string[]): Expected {
    const [lengths, codings] = [
      headerValues(headers, 'content-length'),
      headerValues(headers, 'transfer-encoding'),
    ];
    if (lengths.length + codings.length > 1) throw malformed('length');
    if (codings[0]?.toLowerCase() === 'chunked') return 'chunk size';
    if (codings.length > 0 || !/^\d{1,15}$/.test(lengths[0] ?? '0')) throw malformed('length');
    this.#bodyBytesLeft = Number(lengths[0] ?? Infinity);
    return 'nothing';
  }

  #takeLine(line: string): Expected {
    if (this.#expected === 'trailer') return line ? 'trailer' : 'nothing';
    if (this.#expected === 'end of chunk' && !line) return 'chunk size';
    const size = this.#expected === 'chunk size' && CHUNK_SIZE_LINE.exec(line)?.[1];
    if (!size) throw malformed('body');
    this.#bodyBytesLeft = Number.parseInt(size, 16);
    return this.#bodyBytesLeft > 0 ? 'end of chunk' : 'trailer';
  }
}
