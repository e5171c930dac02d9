// What a name server for a cluster needs of RFC 1035.
import { isIPv4, isIPv6 } from 'node:net';
import type { Records } from '../names.js';

const HEAD_BYTES = 12;
const [A, AAAA, SRV] = [1, 28, 33];
const INTERNET = 1;
/** Points at the name in the question. */
const SAME_NAME = 0xc000 + HEAD_BYTES;
/** An authoritative answer, from a server that also asks others. */
const ANSWER = 0x8580;
const TRUNCATED = 0x0200;

export const [FAILED, NO_SUCH_NAME] = [2, 3];
export const MAX_UDP_BYTES = 512;

export interface Question {
  readonly name: string;
  readonly type: number;
  /** The query up to the question's end. */
  readonly bytes: Buffer;
}

export const shorts = (...values: number[]): Buffer =>
  Buffer.from(values.flatMap((value) => [value >> 8, value]));

/** Throws for a message that is cut short. */
export function readQuestion(query: Buffer): Question {
  const labels: string[] = [];
  let at = HEAD_BYTES;
  for (let length; (length = query.readUInt8(at++)) > 0; at += length)
    labels.push(query.toString('latin1', at, at + length));
  return { name: labels.join('.'), type: query.readUInt16BE(at), bytes: query.subarray(0, at + 4) };
}

function ipv6Bytes(address: string): Buffer {
  const [before = [], after = []] = address.split('::').map((half) => half.split(':').filter(Boolean));
  const groups = [...before, ...Array<string>(8 - before.length - after.length).fill('0'), ...after];
  return shorts(...groups.map((group) => parseInt(group, 16)));
}

const nameBytes = (name: string) =>
  [...name.split('.'), ''].flatMap((label) => [Buffer.of(label.length), Buffer.from(label)]);

function dataOf(type: number, { addresses = [], servers = [] }: Records): Buffer[] {
  if (type === A)
    return addresses.filter(isIPv4).map((address) => Buffer.from(address.split('.').map(Number)));
  if (type === AAAA) return addresses.filter(isIPv6).map(ipv6Bytes);
  return type === SRV
    ? servers.map(({ host, port }) => Buffer.concat([shorts(0, 100, port), ...nameBytes(host)]))
    : [];
}

/** `found` may be an error's code. Nothing may be cached, since Services come and go. */
export function writeAnswer({ type, bytes }: Question, found: Records | number, maxBytes = 0xffff): Buffer {
  const [code, all] = typeof found === 'number' ? [found, []] : [0, dataOf(type, found)];
  const message = (flags: number, records: readonly Buffer[]) =>
    Buffer.concat([
      shorts(bytes.readUInt16BE(), ANSWER + flags, 1, records.length, 0, 0),
      bytes.subarray(HEAD_BYTES),
      ...records.flatMap((data) => [shorts(SAME_NAME, type, INTERNET, 0, 0, data.length), data]),
    ]);
  const whole = message(code, all);
  return whole.length <= maxBytes ? whole : message(TRUNCATED, []);
}
