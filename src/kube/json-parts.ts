// Cuts JSON into its parts without decoding them, so that no number, escape or duplicate key changes.

const [QUOTE, COMMA, COLON, BACKSLASH, SPACE] = Buffer.from('",:\\ ');
const [OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, CLOSE_BRACKET] = Buffer.from('{}[]');

/** The position of the quote that closes the string which opens at `start`. */
function closingQuote(json: Buffer, start: number): number {
  for (let at = json.indexOf(QUOTE!, start + 1); at > 0; at = json.indexOf(QUOTE!, at + 1)) {
    let backslashes = 0;
    while (json[at - backslashes - 1] === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  throw new Error('the JSON ends inside a string');
}

function trimmed(json: Buffer, start: number, end = json.length): Buffer {
  while (start < end && json[start]! <= SPACE!) start++;
  while (start < end && json[end - 1]! <= SPACE!) end--;
  return json.subarray(start, end);
}

const isObject = (json: Buffer) => json.find((byte) => byte > SPACE!) === OPEN_BRACE;

/** The elements of an array, or the `"name":value` pairs of an object. They share its memory. */
export function partsOf(json: Buffer): Buffer[] {
  const parts: Buffer[] = [];
  let depth = 0;
  let start = 0;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) at = closingQuote(json, at);
    else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
      if (depth++ === 0) start = at + 1;
    } else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) {
      if (--depth > 0) continue;
      const last = trimmed(json, start, at);
      if (last.length > 0) parts.push(last);
      return parts;
    } else if (byte === COMMA && depth === 1) {
      parts.push(trimmed(json, start, at));
      start = at + 1;
    }
  }
  throw new Error('the JSON is cut short');
}

/** An object's values by their names. Of two equal names the last counts, as for the API server. */
export function membersOf(json: Buffer | undefined): Map<string, Buffer> {
  if (!json || !isObject(json)) throw new Error('an object is missing from the JSON');
  return new Map(
    partsOf(json).map((pair) => {
      const nameEnd = closingQuote(pair, 0);
      const spelled = pair.toString('utf8', 1, nameEnd);
      const name = spelled.includes('\\') ? String(JSON.parse(`"${spelled}"`)) : spelled;
      return [name, trimmed(pair, pair.indexOf(COLON!, nameEnd) + 1)];
    }),
  );
}

/** `json` with `value` at `path`, and every other byte as it was. Objects on the way are made where there are none. */
export function withValueAt(json: Buffer, [name, ...rest]: readonly string[], value: unknown): Buffer {
  if (name === undefined) return Buffer.from(JSON.stringify(value));
  const object = isObject(json) ? json : Buffer.from('{}');
  const members = membersOf(object);
  const old = members.get(name);
  const start = old ? old.byteOffset - object.byteOffset : object.indexOf(OPEN_BRACE!) + 1;
  return Buffer.concat([
    object.subarray(0, start),
    Buffer.from(old ? '' : `${JSON.stringify(name)}:`),
    withValueAt(old ?? Buffer.alloc(0), rest, value),
    Buffer.from(old || members.size === 0 ? '' : ','),
    object.subarray(start + (old?.length ?? 0)),
  ]);
}
