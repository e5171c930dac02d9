export function splitTarget(target: string): { path: string; query: string } {
  const mark = target.indexOf('?');
  return mark < 0
    ? { path: target, query: '' }
    : { path: target.slice(0, mark), query: target.slice(mark + 1) };
}

const BAD_ESCAPE = /%(?![0-9a-f]{2})/i;

function unescapeBytes(text: string): string {
  return text.replace(/%([0-9a-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}

/** Undoes percent-encoding once, as Go does. Nothing for a malformed escape. */
export function percentDecode(text: string): string | undefined {
  if (!text.includes('%')) return text;
  return BAD_ESCAPE.test(text) ? undefined : Buffer.from(unescapeBytes(text), 'latin1').toString();
}

/** The values of a parameter as Go's servers read them: pairs with `;` or a bad escape do not count. */
export function queryValues(query: string, name: string): string[] {
  const values: string[] = [];
  for (const pair of query ? query.split('&') : []) {
    if (pair.includes(';')) continue;
    const [key = '', ...rest] = pair.replaceAll('+', ' ').split('=');
    const value = percentDecode(key) === name ? percentDecode(rest.join('=')) : undefined;
    if (value !== undefined) values.push(value);
  }
  return values;
}

// Some servers take `\` for `/`, and end a segment at `;`, or a path at a decoded `?`, `#` or NUL.
const DOT_SEGMENT = /[/\\]\.\.?(?:$|[/\\;?#\0])/;

// Each proxy on the way may decode once more. No real chain is this long.
const MAX_DECODINGS = 8;

/** Why a request target could end up outside the prefix that it is joined to, if it could. */
export function whyUnsafe(target: string): string | undefined {
  if (!target.startsWith('/')) return 'it is not a path that starts with "/"';
  if (/[^\x21-\x7e\x80-\xff]/.test(target)) return 'it has a space or a control character';
  let { path } = splitTarget(target);
  for (let decodings = 0; decodings <= MAX_DECODINGS; decodings++) {
    if (DOT_SEGMENT.test(path)) return 'it has a "." or ".." segment';
    const decoded = path.includes('%') ? unescapeBytes(path) : path;
    if (decoded === path) return undefined;
    path = decoded;
  }
  return 'it is percent-encoded too many times over';
}
