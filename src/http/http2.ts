import type { OutgoingHttpHeaders } from 'node:http2';
import { MAX_HEAD_BYTES, type RawHeaders } from '../kube/headers.js';

export const HTTP2_LIMITS = {
  maxHeaderListPairs: 65_536,
  maxSendHeaderBlockLength: MAX_HEAD_BYTES,
  // In MB. Past it Node refuses new streams, and a few large lists fill the default of 10.
  maxSessionMemory: 2 ** 20,
};

/** Node refuses to repeat these in HTTP/2. The first one stays, as it is the one that Go reads. */
const SINGLE_VALUED = new RegExp(
  '^(access-control-(allow-credentials|max-age|request-method)|age|authorization|date|dnt|etag|expires|from|host|' +
    'content-(encoding|language|length|location|md5|range|type)|if-.*|last-modified|location|max-forwards|range|' +
    'referer|retry-after|tk|upgrade-insecure-requests|user-agent|x-content-type-options)$',
);

export function toHttp2Headers(headers: RawHeaders): OutgoingHttpHeaders {
  const fields: Record<string, string | string[]> = {};
  for (let index = 0; index < headers.length; index += 2) {
    const [name, value] = [headers[index]!.toLowerCase(), headers[index + 1]!];
    const earlier = Object.hasOwn(fields, name) ? fields[name] : undefined;
    if (earlier === undefined) fields[name] = value;
    else if (Array.isArray(earlier)) earlier.push(value);
    else if (!SINGLE_VALUED.test(name)) fields[name] = [earlier, value];
  }
  return fields;
}

/** Without the pseudo-headers, which come first. */
export function fromHttp2Headers(raw: RawHeaders): RawHeaders {
  let start = 0;
  while (raw[start]?.startsWith(':')) start += 2;
  return raw.slice(start);
}
