import { describeDraft, type Draft, fieldsOf } from './mark.js';

interface Span {
  readonly start: number;
  readonly end: number;
}

function stringEnd(text: string, opening: number): number {
  let index = opening + 1;
  while (text[index] !== '"') index += text[index] === '\\' ? 2 : 1;
  return index + 1;
}

/** Where the value of an object's member is, in valid JSON. Of two equal keys the last counts. */
function findMember(object: string, key: string): Span | undefined {
  let found: Span | undefined;
  let start: number | undefined;
  let lastString = '';
  let depth = 0;
  for (let index = 0; index < object.length; index++) {
    const character = object[index];
    if (character === '"') {
      lastString = object.slice(index, stringEnd(object, index));
      index += lastString.length - 1;
    } else if (depth === 1 && character === ':') {
      start = JSON.parse(lastString) === key ? index + 1 : undefined;
    } else if (depth === 1 && (character === ',' || character === '}')) {
      if (start !== undefined) found = { start, end: index };
    } else if (character === '{' || character === '[') depth++;
    else if (character === '}' || character === ']') depth--;
  }
  return found;
}

/** `json` with `value` at `path`. Objects on the way are made where they are missing or null. */
function setAt(json: string, [key, ...rest]: readonly string[], value: string): string {
  if (key === undefined) return value;
  const object = /^\s*\{/.test(json) ? json : '{}';
  const member = findMember(object, key);
  if (member) {
    const { start, end } = member;
    return object.slice(0, start) + setAt(object.slice(start, end), rest, value) + object.slice(end);
  }
  const inside = object.indexOf('{') + 1;
  const comma = /^\s*\}/.test(object.slice(inside)) ? '' : ',';
  return `${object.slice(0, inside)}"${key}":${setAt('', rest, value)}${comma}${object.slice(inside)}`;
}

/**
 * Splices the mark into the bytes. Parsing and writing the body again would round large integers,
 * reorder keys and hide the duplicate keys that strict validation refuses. Nothing if it is not JSON.
 */
export function jsonDraft(body: Buffer): Draft | undefined {
  // In latin1 a character is a byte, so every byte comes back as it was.
  const text = body.toString('latin1');
  let object: unknown;
  try {
    object = JSON.parse(text);
  } catch {
    return undefined;
  }
  const encode = (value: unknown) => Buffer.from(JSON.stringify(value)).toString('latin1');
  return {
    ...describeDraft(object),
    marked: (mark) =>
      Buffer.from(
        fieldsOf(mark).reduce((json, { path, value }) => setAt(json, path, encode(value)), text),
        'latin1',
      ),
  };
}
