/** Name, value, name, value: order, case and repeats survive. Values are latin1, as on the wire. */
export type RawHeaders = readonly string[];

function indexOfHeader(headers: RawHeaders, name: string, from: number): number {
  for (let index = from; index < headers.length; index += 2) {
    const candidate = headers[index]!;
    if (candidate.length === name.length && candidate.toLowerCase() === name) return index;
  }
  return -1;
}

/** Every value of a header. `name` is in lower case, here and below. */
export function headerValues(headers: RawHeaders, name: string): string[] {
  const values: string[] = [];
  for (let at = indexOfHeader(headers, name, 0); at >= 0; at = indexOfHeader(headers, name, at + 2))
    values.push(headers[at + 1]!);
  return values;
}

/** The first value, which is the one that Go servers read. */
export function headerValue(headers: RawHeaders, name: string): string | undefined {
  const at = indexOfHeader(headers, name, 0);
  return at < 0 ? undefined : headers[at + 1];
}

export function withoutHeaders(headers: RawHeaders, isUnwanted: (name: string) => boolean): string[] {
  const kept: string[] = [];
  for (let index = 0; index < headers.length; index += 2) {
    if (!isUnwanted(headers[index]!.toLowerCase())) kept.push(headers[index]!, headers[index + 1]!);
  }
  return kept;
}

export function withHeader(headers: RawHeaders, name: string, value: string): string[] {
  return [...withoutHeaders(headers, (candidate) => candidate === name), name, value];
}

/** `Content-Type` in lower case and without parameters; empty if there is none. */
export function mediaType(headers: RawHeaders): string {
  return (headerValue(headers, 'content-type') ?? '').split(';', 1)[0]!.trim().toLowerCase();
}

const HOP_BY_HOP = new Set([
  'connection',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
]);

/** The words of `Connection`, in lower case. */
function connectionOptions(headers: RawHeaders): string[] {
  const values = headerValues(headers, 'connection');
  const isUsual = values.length === 0 || (values.length === 1 && values[0] === 'keep-alive');
  if (isUsual) return values;
  return values.flatMap((value) => value.split(',')).map((word) => word.trim().toLowerCase());
}

/** Drops the headers that describe one connection, and those in `alsoDrop`. */
export function endToEndHeaders(headers: RawHeaders, alsoDrop?: ReadonlySet<string>): string[] {
  const options = connectionOptions(headers);
  const named = options.every((name) => HOP_BY_HOP.has(name)) ? undefined : new Set(options);
  return withoutHeaders(
    headers,
    (name) => HOP_BY_HOP.has(name) || !!alsoDrop?.has(name) || !!named?.has(name),
  );
}

/** Go's servers take heads of 1 MiB and a little more, and so do we. */
export const MAX_HEAD_BYTES = 1024 * 1024 + 4096;
