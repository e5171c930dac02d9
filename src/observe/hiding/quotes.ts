const CLOSERS: Readonly<Record<string, string>> = { '{': '}', '[': ']' };

/** Where a value in a server's message begins: after its label, or at a JSON object, a Go map or a Go struct. */
const VALUE_START =
  /(?<=Invalid value: )(?=["{[&]|[^\s:"]{1,200}[{[])|(?=\{\s*\\*"[^"]*"\s*:|\bmap\[|&(?:\w+\.\w+)?\{|\b(?:core|v\d\w*)\.[A-Z]\w*\{)/g;

/** A short string, such as a name. The rules for secrets in a message still apply to it. */
const SIMPLE_VALUE = /"[^"\\{}[\]]{0,300}"(?=:|$)/y;
/** The name that tells what such a field holds is not in the message. */
const UNNAMED_FIELD = /(?:\bvalue|\b(?:args|command)\[\d+\]|\b(?:stringD|d)ata\.\S+|^): Invalid value: $/i;

function isHarmless(message: string, start: number): boolean {
  SIMPLE_VALUE.lastIndex = start;
  return SIMPLE_VALUE.test(message) && !UNNAMED_FIELD.test(message.slice(Math.max(0, start - 300), start));
}

/** The refusal to change a Pod ends with a diff of it, and a webhook may quote a body in base64. */
const DIFF = /\n@@ [^]*/;
const ENCODED = /(?<![\w+/])(?:eyJ[\w+/]{8,}|(?=[\w+/]{0,40}[A-Z])(?=[\w+/]{0,40}\d)[A-Za-z\d+/]{40,})=*/g;

/** One step through a value: a string with its escapes, or any other character. */
const TOKEN = /"(?:[^"\\]|\\.)*"?|\\.|[^]/gy;

function endOfValue(message: string, start: number): number {
  const open: string[] = [];
  TOKEN.lastIndex = start;
  for (let token = TOKEN.exec(message); token; token = TOKEN.exec(message)) {
    const [text] = token;
    const closer = CLOSERS[text];
    if (closer) open.push(closer);
    const isEnd = text === open.at(-1) ? !!open.pop() : text.startsWith('"');
    // A Go type has brackets of its own, as in map[string]string{...}.
    if (isEnd && open.length === 0 && !/[\w{[*]/.test(message.charAt(TOKEN.lastIndex)))
      return TOKEN.lastIndex;
  }
  return message.length;
}

/** The message with `…` for each object or doubtful value that it quotes. A refused patch comes back as the whole object. */
export function withoutQuotedValues(message: string): string {
  let shown = '';
  let position = 0;
  for (const { index } of message.matchAll(VALUE_START)) {
    if (index < position || isHarmless(message, index)) continue;
    shown += `${message.slice(position, index)}…`;
    position = endOfValue(message, index);
  }
  return (shown + message.slice(position)).replace(DIFF, ' …').replace(ENCODED, '…');
}
