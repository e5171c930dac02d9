// Cuts compact JSON into its parts without decoding them, so that no number or escape changes.

const [QUOTE, COMMA, BACKSLASH, NEWLINE] = Buffer.from('",\\\n');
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

/** The elements of an array, or the `"name":value` pairs of an object. */
export function partsOf(json: Buffer): Buffer[] {
  const parts: Buffer[] = [];
  let depth = 0;
  let start = 1;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) at = closingQuote(json, at);
    else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) depth++;
    else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) {
      if (--depth === 0) return at > start ? [...parts, json.subarray(start, at)] : parts;
    } else if (byte === COMMA && depth === 1) {
      parts.push(json.subarray(start, at));
      start = at + 1;
    } else if (byte === NEWLINE) break;
  }
  throw new Error('the JSON is indented or cut short');
}

/** An object's values by their names, in order. */
export function membersOf(json: Buffer | undefined): Map<string, Buffer> {
  if (!json || json[0] !== OPEN_BRACE) throw new Error('an object is missing from the JSON');
  return new Map(
    partsOf(json).map((pair) => {
      const nameEnd = closingQuote(pair, 0);
      return [pair.toString('utf8', 1, nameEnd), pair.subarray(nameEnd + 2)];
    }),
  );
}
