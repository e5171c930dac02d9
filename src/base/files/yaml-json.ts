import { stringify } from 'lossless-json';
import { attempt } from '../attempt.js';
import { unicodeEscape } from '../logger.js';

/** JSON leaves these as they are, but YAML forbids them or reads them as line breaks. */
const SPECIAL = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** JSON that means the same when it is read as YAML, as the body of an apply is. A bigint keeps its digits. */
export function yamlSafeJson(value: unknown): string {
  // The built-in one is many times faster, and throws at a bigint.
  return (attempt(() => JSON.stringify(value)) ?? stringify(value)!).replace(SPECIAL, unicodeEscape);
}
