import { parse, stringify } from 'lossless-json';
import { attempt } from '../attempt.js';
import { unicodeEscape } from '../logger.js';

/** JSON leaves these as they are, but YAML forbids them or reads them as line breaks. */
const SPECIAL = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** JSON that means the same when it is read as YAML, as the body of an apply is. A bigint keeps its digits. */
export function yamlSafeJson(value: unknown): string {
  // The built-in one is many times faster, and throws at a bigint.
  return (attempt(() => JSON.stringify(value)) ?? stringify(value)!).replace(SPECIAL, unicodeEscape);
}

function exactNumber(text: string): number | bigint {
  const isLarge = /^-?\d{16,19}$/.test(text) && !Number.isSafeInteger(Number(text));
  return isLarge && BigInt(text) < 2n ** 63n ? BigInt(text) : Number(text);
}

/** Kubernetes' integers have 64 bits, and JavaScript's numbers 53. One that a number would round is a bigint. */
export function parseExactJson(bytes: Buffer): unknown {
  const text = bytes.toString();
  // The built-in parser is many times faster, and exact for shorter numbers.
  return /[:,[\s]-?\d{16}/.test(text) ? parse(text, null, exactNumber) : JSON.parse(text);
}
