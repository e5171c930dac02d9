import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { bufferIfSmall, decompressed, MAX_OBJECT_BYTES, withBody } from '../../kube/body.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import { headerValue, withHeader } from '../../kube/headers.js';
import type { ServerUrl } from '../../kube/server-url.js';

const OpenApiIndex = v.looseObject({
  paths: v.record(v.string(), v.looseObject({ serverRelativeURL: v.string() })),
});

/** Behind a load balancer that ends TLS, a server may name itself with the other scheme. */
function isSameServer(authority: string, origin: string): boolean {
  const { protocol, host } = new URL(origin);
  return URL.parse(`${protocol}//${authority}`)?.host === host;
}

/**
 * A link from the server as a client of the proxy must see it. The proxy adds the prefix, so the link must
 * not have it. Relative links and links to other hosts stay as they are.
 */
export function localLink(link: string, { origin, basePath }: ServerUrl): string {
  const [, authority, rest = ''] = /^(?:(?:https?:)?\/\/([^/?#]*))?(.*)$/is.exec(link) ?? [];
  if (authority === undefined ? !rest.startsWith('/') : !isSameServer(authority, origin)) return link;
  const hasPrefix = rest.startsWith(basePath) && /^(?:$|[/?#])/.test(rest.slice(basePath.length));
  // A link that starts with two slashes would name a host.
  return (hasPrefix ? rest.slice(basePath.length) : rest).replace(/^[/\\]*/, '/');
}

const parseIndex = (response: ApiResponse, bytes: Buffer) =>
  attempt(() => v.parse(OpenApiIndex, JSON.parse(decompressed(response, bytes).toString())));

async function localiseIndex(response: ApiResponse, server: ServerUrl): Promise<ApiResponse> {
  const body = await bufferIfSmall(response.body, MAX_OBJECT_BYTES);
  const index = Buffer.isBuffer(body) ? parseIndex(response, body) : undefined;
  const prefixed = Object.values(index?.paths ?? {}).filter(
    ({ serverRelativeURL }) => localLink(serverRelativeURL, server) !== serverRelativeURL,
  );
  if (prefixed.length === 0) return { ...response, body };
  for (const entry of prefixed) entry.serverRelativeURL = localLink(entry.serverRelativeURL, server);
  return withBody(response, Buffer.from(JSON.stringify(index)));
}

/** Makes redirects and the links in the OpenAPI index lead back through the proxy. */
export function localiseLinks(
  { info }: ApiRequest,
  response: ApiResponse,
  server: ServerUrl,
): ApiResponse | Promise<ApiResponse> {
  if (response.status === 200) {
    const isIndex = info.path === '/openapi/v3' || info.path === '/openapi/v3/';
    return isIndex ? localiseIndex(response, server) : response;
  }
  const location = headerValue(response.headers, 'location');
  if (location === undefined) return response;
  return { ...response, headers: withHeader(response.headers, 'location', localLink(location, server)) };
}
