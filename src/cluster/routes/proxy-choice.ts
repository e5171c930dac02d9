import type { Address } from '../../base/address.js';
import { type ErrorCode, KdevproxyError } from '../../base/errors.js';
import { Secret } from '../../base/secret.js';
import { percentDecode } from '../../kube/request-target.js';
import { addressOf } from './dial.js';
import { isExempt } from './no-proxy.js';

export interface ProxyServer extends Address {
  readonly scheme: 'http' | 'https' | 'socks5';
  readonly login: { readonly user: string; readonly password: Secret } | undefined;
  /** The flag, field or variable that names it. */
  readonly setting: string;
  readonly fromEnvironment: boolean;
}

export interface ProxySettings {
  /** `--proxy-url` */
  readonly flag?: string | undefined;
  /** The kubeconfig's `proxy-url`. */
  readonly field?: Secret | undefined;
  readonly env: NodeJS.ProcessEnv;
}

const SCHEMES: Readonly<Record<string, ProxyServer['scheme']>> = {
  'http:': 'http',
  'https:': 'https',
  'socks5:': 'socks5',
  'socks5h:': 'socks5',
};

const decode = (text: string) => percentDecode(text) ?? text;

function parseProxy(text: string, setting: string, code: ErrorCode, fromEnvironment = false): ProxyServer {
  const spelled = text.includes('://') ? text.trim() : `http://${text.trim()}`;
  const url = URL.parse(spelled);
  const scheme = url && SCHEMES[url.protocol];
  // An "@" further on means that a password's "/", "?" or "#" has ended the host early.
  if (!scheme || !url.hostname || `${url.pathname}${url.search}${url.hash}`.includes('@')) {
    // The text is not quoted, because it can hold a password.
    throw new KdevproxyError(code, `${setting} is not the URL of an HTTP, HTTPS or SOCKS5 proxy`, {
      hint: `Write it like http://user:password@proxy:3128 or socks5://proxy:1080, with special characters of the password percent-encoded${fromEnvironment ? ', or pass --ignore-proxy-env' : ''}.`,
    });
  }
  const { username, password } = url;
  const login =
    username || password ? { user: decode(username), password: new Secret(decode(password)) } : undefined;
  return { ...addressOf(url), scheme, login, setting, fromEnvironment };
}

/** The proxy for a server: the flag's, else the kubeconfig's, else the environment's by Go's rules. */
export function chooseProxy(server: URL, { flag, field, env }: ProxySettings): ProxyServer | undefined {
  if (flag) return parseProxy(flag, '--proxy-url', 'INVALID_OPTION');
  if (field) return parseProxy(field.reveal(), "the kubeconfig's proxy-url", 'INVALID_KUBECONFIG');
  const spelling = (name: string) => (env[name] ? name : name.toLowerCase());
  const variable = spelling(server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  const value = env[variable];
  if (!value || isExempt(addressOf(server), env[spelling('NO_PROXY')] ?? '')) return undefined;
  return parseProxy(value, variable, 'INVALID_OPTION', true);
}
