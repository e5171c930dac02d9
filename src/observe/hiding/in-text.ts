import { holdsSecret, judgeName, PLACEHOLDER } from './secret-names.js';

export const BY_NAME = 'named like a secret';
const BY_SHAPE = 'shaped like a credential';

/** More than a name and the longest value that `holdsSecret` takes for random. */
const DOUBTFUL_REACH = 400;

interface Span {
  readonly start: number;
  readonly end: number;
  readonly reason: string;
}

const SHAPES = new RegExp(
  [
    // "Bearer authentication" is prose.
    /(?<=\b(?:Bearer|Authorization: [Tt]oken) {1,3})(?![A-Za-z][a-z]{0,18}\b(?![\w~+/=-]|[.:]\w))[\w.~+/:=-]{8,}/,
    // JSON Web Tokens, and those of Rancher, GitHub, GitLab, Slack, AWS, Google, Vault and Stripe.
    /(?<![\w-])eyJ[\w-]{8,}\.[\w.-]+/,
    /\b(?:token|kubeconfig)-[\w-]{1,80}:\w{16,}/,
    /\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AKIA|AIza|hvs\.|[sr]k_live_)[\w-]{16,}/,
    /(?<=\/hooks\.slack\.com\/services\/)[\w/]+/,
    // The password in a URL, or in the connection string of Go's MySQL driver.
    /(?<=:\/\/[^\s/@:]{0,256}:)[^\s/]{1,256}(?=@)/,
    /(?<=(?:^|[\s"'=])[\w.-]{1,80}:)(?!\/\/)\S{1,256}(?=@(?:tcp\(|unix\(|[(/]))/,
    // Logins on the command lines of common tools, and one in Docker's configuration.
    /(?<=\bcurl [^\n]{0,200}(?:-u|--user) ["']?[^\s:]{1,80}:)[^\s"'$]+/,
    /(?<=(?:\bmysql\w*(?: [^\n;&|]{0,200})? -p|(?:\bsshpass| login)(?: [^\n;&|]{0,200})? -p |\bredis-cli(?: [^\n;&|]{0,200})? -a )["']?)[^\s"'$]+/,
    /(?<=\bIDENTIFIED BY ')[^'\n]+/,
    /(?<="auth\\?": ?\\?")[A-Za-z\d+/]{8,}=*/,
    /-----BEGIN [A-Z ]{0,30}PRIVATE KEY[^]*?(?:-----END [A-Z ]{0,40}-----|$)/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'g',
);

/** "Basic subscription" has this shape too, but only a login decodes to a name, a colon and a password. */
const BASIC_LOGIN = /(?<=\bBasic {1,3})[A-Za-z\d+/]{4,}=*/g;
const isLogin = (encoded: string) =>
  /^[^\p{C}\uFFFD:]*:[^\p{C}\uFFFD]*$/u.test(Buffer.from(encoded, 'base64').toString());

const HTML_TAG = String.raw`<\/?(?:[bip]|br|code|d[dt]|div|em|h\d|input|label|li|span|strong|t[dhr])(?:[ /][^<>]{0,300})?>`;
const TAG_FOLLOWS = new RegExp(HTML_TAG, 'y');
/** A form or a help text says what to enter: "Password: at least eight characters". */
const ADVICE =
  /(?:an?|at|cannot|choose|enter|is|leave|max(?:imum)?\.?|min(?:imum)?\.?|must|needs|no|not|only|please|same|see|should|the|use|your|\d{1,3}) [a-z\d]+\b/iy;

/** Each ends where a value begins, and captures that value's name. */
const LEADS = [
  // A label and its value in HTML.
  new RegExp(String.raw`(?<![\w.-])([\w.-]{1,80}):[ \t]*(?:${HTML_TAG}[ \t]*){1,8}(?!${HTML_TAG})`, 'g'),
  // name: value, name=value and config["name"] = value, also with the value alone on the next line.
  /(?<![\w.-])([\w.-]{1,80})\\?["']?\]?[ \t]*(?:=>|:=|[:=])[ \t]*(?:\r?\n[ \t]+(?=[^\s:#-][^\s:]*[ \t]*$))?/gm,
  // --name value, in a command line or in a list.
  /(?<![\w-])(--?[\w-]{1,80})\\?["']?(?:,\s*|[ \t]+|[ \t]*\r?\n[ \t]*- +)(?!\\?["']?-)(?=\S)/g,
  // A name and one word on a line, as for Redis; SQL's PASSWORD 'value'; PHP's define('name', 'value').
  /^[ \t]*([\w.-]{1,80})[ \t]+(?=[^\s=:{]\S*[ \t]*$)/gm,
  /\b(PASSWORD) (?=')/g,
  /\(["']([\w.-]{1,80})["'], *(?=["'])/g,
  // A name and a value side by side, in YAML, JSON or XML.
  /\b(?:name|key)\\?"?[:=] *\\?["']?([\w.-]{1,80})\\?["']?[,\s]+\\?"?value\\?"?[:=][ \t]*/g,
  /<name>([\w.-]{1,80})<\/name>\s*<value>/g,
  /<([\w.-]{1,80})>/g,
];

/** In a message, a colon after `token` or `secret` is mostly followed by more of the message. */
const GOES_ON = /(?:[A-Z]?[a-z]+)(?:: | [a-z"])/y;

const QUOTED = /"""([^]*?)"""|\\"((?:(?!\\").)*)|"((?:[^"\\\n]|\\.)*)|'((?:[^'\n]|'')*)/dy;
const BLOCK_HEADER = /[|>][-+\d]*[ \t]*\r?(?=\n)/y;
/** A list of plain values, between brackets or with an item on each line. */
const LIST = /\[[^[\]{}]{1,2000}\]|(?:\r?\n[ \t]*- +[^\s:]+(?=[ \t]*$))+/my;

function matchAt(pattern: RegExp, text: string, index: number): RegExpExecArray | null {
  pattern.lastIndex = index;
  return pattern.exec(text);
}

/** What stands before a setting that has its line to itself. Nothing for one in the middle of a line. */
const marginOf = (lead: RegExpExecArray, text: string) =>
  /(?:^|\n)([ \t]*(?:- +|export +)?)$/.exec(text.slice(Math.max(0, lead.index - 200), lead.index))?.[1];

/** A label for people, with no value behind it. After a setting's name, the same words may be a passphrase. */
function isLabel(lead: RegExpExecArray, text: string): boolean {
  const end = lead.index + lead[0].length;
  if (!lead[0].includes(':')) return false;
  const isInProse = /^[A-Z][a-z]+$/.test(lead[1]!) || marginOf(lead, text) === undefined;
  return !!(matchAt(TAG_FOLLOWS, text, end) ?? (isInProse && matchAt(ADVICE, text, end)));
}

/** Where the value that follows `lead` starts and ends. */
function valueAfter(lead: RegExpExecArray, text: string): [number, number] {
  const start = lead.index + lead[0].length;
  const quoted = matchAt(QUOTED, text, start)?.indices?.slice(1).find(Boolean);
  if (quoted) return quoted;
  const list = matchAt(LIST, text, start)?.[0];
  if (list) return [start + list.search(/[^\s-]/), start + list.length];
  const margin = marginOf(lead, text);
  const header = margin !== undefined && matchAt(BLOCK_HEADER, text, start)?.[0];
  // A setting on a line of its own may have spaces in its value.
  let extent = margin === undefined ? /(?![[{])[^\s"'&]*/y : /(?:(?![ \t]+#)[^\r\n])*/y;
  if (lead[0].includes('<')) extent = /[^<\n]*/y;
  if (header) extent = new RegExp(`.*\\r?(?:\\n(?:[ \\t]{${margin.length + 1}}.*\\r?|\\r?(?=\\n)))*`, 'y');
  return [start, start + (matchAt(extent, text, start)?.[0].length ?? 0)];
}

function* secretSpans(text: string, isProse: boolean): Generator<Span> {
  const shaped = [
    ...text.matchAll(SHAPES),
    ...[...text.matchAll(BASIC_LOGIN)].filter(([login]) => isLogin(login)),
  ];
  for (const { index, 0: found } of shaped)
    if (!PLACEHOLDER.test(found)) yield { start: index, end: index + found.length, reason: BY_SHAPE };
  for (const pattern of LEADS) {
    let hiddenUntil = 0;
    for (const lead of text.matchAll(pattern)) {
      if (lead.index < hiddenUntil) continue;
      const verdict = judgeName(lead[1]!);
      if (verdict === 'plain' || isLabel(lead, text)) continue;
      // What is not hidden is not skipped either, so reading far would take quadratic time.
      const within = verdict === 'secret' ? text : text.slice(0, lead.index + DOUBTFUL_REACH);
      const [start, end] = valueAfter(lead, within);
      if (isProse && lead[0].endsWith(': ') && matchAt(GOES_ON, text, start)) continue;
      if (holdsSecret(lead[1]!, text.slice(start, end).trim(), verdict))
        yield { start, end: (hiddenUntil = end), reason: BY_NAME };
    }
  }
}

/** The text with each value that looks like a secret replaced, and all around it kept. */
export function hideSecrets(
  text: string,
  replacement: (secret: string, reason: string) => string = marker,
  isProse = false,
): string {
  const merged: Span[] = [];
  for (const span of [...secretSpans(text, isProse)].toSorted((a, b) => a.start - b.start)) {
    const last = merged.at(-1);
    if (last && span.start <= last.end)
      merged[merged.length - 1] = { ...last, end: Math.max(last.end, span.end) };
    else merged.push(span);
  }
  const parts = merged.map(
    ({ start, end, reason }, index) =>
      text.slice(merged[index - 1]?.end, start) + replacement(text.slice(start, end), reason),
  );
  return parts.join('') + text.slice(merged.at(-1)?.end);
}

const marker = (_: string, reason: string) => `[hidden: ${reason}]`;

/** A refused value that follows its field's name, in the server's words for validation. */
const REFUSED_VALUE =
  /\b(([\w-]{1,80})\]?(?:\[\d+\])?(?:: (?:Invalid|Unsupported|Duplicate) value| in body must be of type [\w-]+): )(?:-?\d[\d.]*|"(?:[^"\\]|\\.)*")/g;

/** The same for a server's message. */
export function hideSecretsInProse(message: string): string {
  const withoutValue = (whole: string, lead: string, field: string) =>
    judgeName(field) === 'plain' ? whole : `${lead}…`;
  return hideSecrets(message.replace(REFUSED_VALUE, withoutValue), marker, true);
}

/** A manifest of a Secret, whose values have any names. A reference to one has the kind, but no data beside it. */
export function embedsSecret(text: string): boolean {
  if (!/\bkind\\?"?: *\\?["']?Secret\b/.test(text) || !/\b(?:stringD|d)ata\\?"?:/.test(text)) return false;
  const blocks = [...text.matchAll(/^([ -]*)kind: *["']?Secret\b/gm)];
  const indents = new Set(
    [...text.matchAll(/^([ -]*)(?:stringD|d)ata:/gm)].map(([, indent]) => indent!.length),
  );
  return blocks.length === 0 || blocks.some(([, indent]) => indents.has(indent!.length));
}
