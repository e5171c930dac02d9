import { isMapping } from '../mapping.js';
import { MERGE_KEY, type SCHEMAS } from './yaml-schemas.js';

export const MAX_DEPTH = 200;
/** What aliases may add to a file, in values and characters. */
const MAX_GROWTH = 4_000_000;
/** What the library makes of a mapping that is used as a key, as in `{{ .Values.name }}`. */
const MAPPING_AS_KEY = '[object Object]';

/** What is wrong with a document that has no mistake of syntax. */
export class ValueMistake extends Error {}

/** As in kubectl: a merge wins over the keys above it, and the first mapping of its list over the others. */
function mergedEntries(value: unknown): [string, unknown][] {
  return [value]
    .flat()
    .toReversed()
    .flatMap((source) => {
      if (isMapping(source)) return Object.entries(source);
      throw new ValueMistake('<< is followed by something other than mappings');
    });
}

function put(mapping: Record<string, unknown>, key: string, value: unknown): void {
  if (key !== '__proto__') mapping[key] = value;
  else Object.defineProperty(mapping, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Gives a function that copies what aliases share and carries out `<<`, for the documents of one text. */
export function aliasExpander(
  textLength: number,
  schema?: keyof typeof SCHEMAS,
): (document: unknown) => unknown {
  let budget = 2 * textLength + MAX_GROWTH;

  function expand(value: unknown, depth: number): unknown {
    budget -= typeof value === 'string' ? value.length + 1 : 1;
    if (budget < 0 || depth > MAX_DEPTH) throw new ValueMistake('its aliases expand too far');
    if (typeof value === 'string') return value.startsWith(MERGE_KEY) ? '<<' : value;
    if (schema === 'failsafe' && value === null) return '';
    if (schema === 'kubectl' && Number.isNaN(value)) throw new ValueMistake('.inf and .nan need quotes');
    if (Array.isArray(value)) return value.map((item) => expand(item, depth + 1));
    if (!isMapping(value)) return value;
    const copy: Record<string, unknown> = {};
    for (const key of Object.keys(value)) {
      budget -= key.length;
      if (key === MAPPING_AS_KEY) throw new ValueMistake('a mapping is used as a key');
      const item = expand(value[key], depth + 1);
      if (!key.startsWith(MERGE_KEY)) put(copy, key, item);
      else for (const [name, merged] of mergedEntries(item)) put(copy, name, merged);
    }
    return copy;
  }

  return (document) => expand(document ?? null, 0);
}
