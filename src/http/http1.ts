import { validateHeaderName, validateHeaderValue } from 'node:http';
import type { RawHeaders } from '../kube/headers.js';

export const END_OF_LINE = Buffer.from('\r\n');
export const LAST_CHUNK = '0\r\n\r\n';

export const answerHasBody = (method: string, status: number): boolean =>
  method !== 'HEAD' && status !== 101 && status !== 204 && status !== 304;

/** Throws on a header that would not stay one line. The error does not quote the value. */
export function checkHeaders(headers: RawHeaders): void {
  for (let index = 0; index < headers.length; index += 2) {
    validateHeaderName(headers[index]!);
    validateHeaderValue(headers[index]!, headers[index + 1]!);
  }
}

export function headerLines(headers: RawHeaders): string {
  let lines = '';
  for (let index = 0; index < headers.length; index += 2)
    lines += `${headers[index]}: ${headers[index + 1]}\r\n`;
  return lines;
}

/** The pieces as one chunk of a body that states no length. An empty chunk would end that body. */
export function asChunk(pieces: readonly Buffer[]): Buffer[] {
  const size = pieces.reduce((sum, { length }) => sum + length, 0);
  return size === 0 ? [] : [Buffer.from(`${size.toString(16)}\r\n`), ...pieces, END_OF_LINE];
}
