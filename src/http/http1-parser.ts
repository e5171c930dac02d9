import { headerValues, MAX_HEAD_BYTES, type RawHeaders } from '../kube/headers.js';
import { END_OF_LINE } from './http1.js';

const HEADER_LINE = /[\w!#$%&'*+.^`|~-]+:[\t -~\x80-\xff]*(?:\r\n|$)/y;
const SPACE = 0x20;
const CHUNK_SIZE_LINE = /^([\da-f]{1,12})[ \t]*(?:;[^\r\n]*)?$/i;
const BARE_LINE_FEED = /[^\r]\n/;

const END_OF_HEAD = Buffer.from('\r\n\r\n');

/** What the next text is. Before it come `#bodyBytesLeft` bytes of the body. */
type Expected = 'head' | 'chunk size' | 'end of chunk' | 'trailer' | 'nothing';

/** A body's length, which is `Infinity` if it ends with the connection. */
export type Framing = number | 'chunked';

export class HeadTooLarge extends Error {}

/**
 * Reads one request or answer, and throws on anything that could be framed in two ways. Node's server, its client
 * and undici cost too much for each call: see docs/performance.md. Tests hold this parser to Node's.
 */
export abstract class MessageParser {
  #expected: Expected = 'head';
  #bodyBytesLeft = 0;
  #unfinishedText: Buffer | undefined;

  /** Nothing if another head follows. */
  protected abstract takeHead(text: string): Framing | undefined;
  protected abstract takeBody(chunk: Buffer): void;
  /** Judges a head that is not whole yet, since another protocol may never send the end of one. */
  protected abstract mayBegin(text: string): boolean;
  protected abstract malformed(part: string): Error;

  get endsWithConnection(): boolean {
    return this.#bodyBytesLeft === Infinity;
  }

  /** Once the message is complete, gives the bytes that came after it. */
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

  /** By positions: the garbage of a match for each line would cost a twentieth of the small calls. */
  protected headersOf(head: string, from: number): string[] {
    const headers: string[] = [];
    for (let line = from; line < head.length; line = HEADER_LINE.lastIndex) {
      HEADER_LINE.lastIndex = line;
      if (!HEADER_LINE.test(head)) throw this.malformed('head');
      const colon = head.indexOf(':', line);
      let [start, end] = [colon + 1, HEADER_LINE.lastIndex];
      while (start < end && head.charCodeAt(start) <= SPACE) start++;
      while (start < end && head.charCodeAt(end - 1) <= SPACE) end--;
      headers.push(head.slice(line, colon), head.slice(start, end));
    }
    return headers;
  }

  /** Nothing if the headers do not say. */
  protected framingOf(headers: RawHeaders): Framing | undefined {
    const lengths = headerValues(headers, 'content-length');
    const codings = headerValues(headers, 'transfer-encoding');
    if (lengths.length + codings.length === 0) return undefined;
    if (lengths.length + codings.length > 1) throw this.malformed('length');
    if (codings[0]?.toLowerCase() === 'chunked') return 'chunked';
    if (!/^\d{1,15}$/.test(lengths[0] ?? '')) throw this.malformed('length');
    return Number(lengths[0]);
  }

  #readBody(bytes: Buffer, from: number): number {
    const to = Math.min(bytes.length, from + this.#bodyBytesLeft);
    this.#bodyBytesLeft -= to - from;
    this.takeBody(to - from === bytes.length ? bytes : bytes.subarray(from, to));
    return to;
  }

  #readText(bytes: Buffer, from: number): number {
    const isHead = this.#expected === 'head';
    const ending = isHead ? END_OF_HEAD : END_OF_LINE;
    const to = bytes.indexOf(ending, from);
    if ((to < 0 ? bytes.length : to) - from > MAX_HEAD_BYTES)
      throw isHead ? new HeadTooLarge('its head is larger than 1 MiB') : this.malformed('body');
    if (to < 0) {
      const begun = bytes.toString('latin1', from);
      if (isHead && !this.mayBegin(begun)) throw this.malformed('start');
      if (BARE_LINE_FEED.test(begun)) throw this.malformed('end of a line');
      this.#unfinishedText = bytes.subarray(from);
      return bytes.length;
    }
    const text = bytes.toString('latin1', from, to);
    this.#expected = isHead ? this.#afterHead(this.takeHead(text)) : this.#afterLine(text);
    return to + ending.length;
  }

  #afterHead(framing: Framing | undefined): Expected {
    if (framing === undefined) return 'head';
    if (framing === 'chunked') return 'chunk size';
    this.#bodyBytesLeft = framing;
    return 'nothing';
  }

  #afterLine(line: string): Expected {
    if (this.#expected === 'trailer') return line ? 'trailer' : 'nothing';
    if (this.#expected === 'end of chunk' && !line) return 'chunk size';
    const size = this.#expected === 'chunk size' && CHUNK_SIZE_LINE.exec(line)?.[1];
    if (!size) throw this.malformed('body');
    this.#bodyBytesLeft = Number.parseInt(size, 16);
    return this.#bodyBytesLeft > 0 ? 'end of chunk' : 'trailer';
  }
}
