import { stringify } from 'lossless-json';
import { unicodeEscape } from '../logger.js';

/** JSON leaves these as they are, but YAML forbids them or reads them as line breaks. */
const SPECIAL = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** JSON that means the same when it is read as YAML, as the body of an apply is. A bigint keeps its digits. */
export function yamlSafeJson(value: unknown): string {
  return stringify(value)!.replace(SPECIAL, unicodeEscape);
}
