import { Secret } from '../../base/secret.js';
import { percentDecode, whyUnsafe } from '../../kube/request-target.js';
import type { ServerUrl } from '../../kube/server-url.js';

export interface ParsedServer extends ServerUrl {
  /** `username:password`, if the URL has them. */
  readonly userinfo: Secret | undefined;
}

const PARTS = /^(?:([a-z][a-z0-9+.-]*):\/\/)?(?:([^/?#]*)@)?([^/?#]*)([^?#]*)/i;

/**
 * The server, or what is wrong with it in words that quote none of it. `URL` sees only the host,
 * because it would rewrite the path.
 */
export function parseServerUrl(text: string): ParsedServer | string {
  const [, scheme, userinfo, host = '', path = ''] = PARTS.exec(text.trim().toWellFormed()) ?? [];
  if (scheme && !/^https?$/i.test(scheme)) return 'it starts with neither https:// nor http://';
  if (!scheme && path.length > 1) return 'it has a path but does not start with https://';
  // kubectl takes a bare host for plain HTTP.
  const origin = `${scheme ?? 'http'}://${host}`;
  if (/[\s\\]/.test(host) || !URL.canParse(origin)) return 'its host or port is malformed';
  if (/\p{Cc}/u.test(path) || percentDecode(path) === undefined) return 'its path is malformed';

  const basePath = path.replace(/(?<!\/)\/+$/, '').replace(/[^\x21-\x7e]+/g, encodeURIComponent);
  const unsafe = whyUnsafe(`${basePath}/`);
  if (unsafe) return unsafe;
  const pair = userinfo?.includes(':') ? userinfo : userinfo && `${userinfo}:`;
  return {
    origin: new URL(origin).origin,
    basePath,
    userinfo: pair ? new Secret(percentDecode(pair) ?? pair) : undefined,
  };
}

/** The cluster that a URL from the browser's address bar shows. `_` stands there for no cluster. */
export function serverOfDashboardPage({ origin, basePath }: ServerUrl): string | undefined {
  const [, root, id] = /^(.*?)\/dashboard\/c\/([^/]+)/.exec(basePath) ?? [];
  return id && `${origin}${root}/k8s/clusters/${id === '_' ? 'ID' : id}`;
}
