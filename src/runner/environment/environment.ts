import { resolve } from 'node:path';
import type { Environment } from '../../base/processes/programs.js';

/** Each makes some client pass over KUBECONFIG, or the server or login in it. */
const BYPASSES = [
  /^KUBERNETES_(SERVICE_HOST|SERVICE_PORT|MASTER)$/,
  /^KUBE_RS_DEBUG_OVERRIDE_URL$/,
  // fabric8
  /^KUBERNETES_(AUTH|CERTS)_/,
  // Ansible. The exceptions choose an object and not a connection.
  /^K8S_AUTH_(?!(NAMESPACE|POD|CONTAINER)$)/,
  /^HELM_KUBE/,
];

const isBypass = (name: string) => BYPASSES.some((pattern) => pattern.test(name));

export interface EnvironmentSources {
  readonly inherited: Environment;
  readonly entries: ReadonlyMap<string, string>;
  /** The variables that point at the proxy. */
  readonly proxy: Environment;
  /** Only one that was asked for explicitly. */
  readonly namespace?: string | undefined;
}

/** Clients disagree on which spelling wins, so each keeps its own list and both gain our hosts. */
function proxyExemptions(env: Environment): Environment {
  if (!Object.keys(env).some((name) => /^(https?|all)_proxy$/i.test(name) && env[name])) return {};
  const ownHost = URL.parse(env['KDEVPROXY_URL'] ?? '')?.hostname.replace(/^\[|\]$/g, '');
  const extended = (list = '') => {
    // Several clients understand `*` only when it stands alone.
    if (list.trim() === '*') return list;
    const hosts = [...list.split(',').map((host) => host.trim()), '127.0.0.1', 'localhost', ownHost];
    return [...new Set(hosts.filter(Boolean))].join(',');
  };
  return {
    NO_PROXY: extended(env['NO_PROXY'] || env['no_proxy']),
    no_proxy: extended(env['no_proxy'] || env['NO_PROXY']),
  };
}

export function childEnvironment({ inherited, entries, proxy, namespace }: EnvironmentSources): Environment {
  const wanted = {
    ...(namespace && { WATCH_NAMESPACE: namespace }),
    ...inherited,
    ...Object.fromEntries(entries),
  };
  const env = { ...Object.fromEntries(Object.entries(wanted).filter(([name]) => !isBypass(name))), ...proxy };
  return { ...env, ...proxyExemptions(env) };
}

/** The names of the user's entries that have no effect, because they would lead round the proxy. */
export function overruledEntries({ entries, proxy }: EnvironmentSources): string[] {
  return [...entries.keys()].filter((name) => Object.hasOwn(proxy, name) || isBypass(name));
}

/**
 * kube-rs sends even loopback calls to HTTPS_PROXY, whatever NO_PROXY says. It does not read
 * ALL_PROXY, which reqwest and curl do, so a Rust operator's other traffic keeps its route.
 */
export function withoutHttpsProxy(env: Environment): Environment {
  const { HTTPS_PROXY, https_proxy, ...rest } = env;
  const url = HTTPS_PROXY || https_proxy;
  return url ? { ...rest, ALL_PROXY: url, all_proxy: url } : env;
}

/**
 * The Python client 34.1 and 35.0 sends even loopback calls to these proxies, whatever NO_PROXY says.
 * It knows two spellings of their names, while urllib, requests, aiohttp and httpx take any. So a third
 * spelling hides them from that client alone. ALL_PROXY is for the programs that Python starts.
 */
export function withPythonProxyNames(env: Environment): Environment {
  const { HTTP_PROXY, http_proxy, ...rest } = withoutHttpsProxy(env);
  const secure = env['https_proxy'] || env['HTTPS_PROXY'];
  const plain = http_proxy || HTTP_PROXY;
  return { ...rest, ...(secure && { Https_Proxy: secure }), ...(plain && { Http_Proxy: plain }) };
}

export const INSPECT_FLAGS = /(?<=^|\s)--inspect(-brk|-wait)?(=\S*)?(?=\s|$)/g;
const JDWP_FLAGS = /(?<=^|\s)-(agentlib:jdwp|Xrunjdwp)\S*/g;

/** For a build: a compiler that inherits the operator's debugger would wait for a client, or find the port taken. */
export function withoutDebuggers(env: Environment): Environment {
  const without = (name: string, flags: RegExp) =>
    env[name] && { [name]: env[name].replace(flags, '').trim() };
  return {
    ...env,
    ...without('NODE_OPTIONS', INSPECT_FLAGS),
    ...without('JAVA_TOOL_OPTIONS', JDWP_FLAGS),
    ...without('JDK_JAVA_OPTIONS', JDWP_FLAGS),
  };
}

// Also inside a shell script that is passed as one argument.
const NAMED_KUBECONFIG = /(?:^|[\s\0])(?:--?kubeconfig[=\s\0]+|KUBECONFIG=)["']?([^\s\0"';]+)/g;

/** A kubeconfig in the child's arguments that is not ours, and so leads round the proxy. */
export function foreignKubeconfig(argv: readonly string[], ours: string): string | undefined {
  const line = argv.join('\0').replaceAll(ours, '$KUBECONFIG');
  return [...line.matchAll(NAMED_KUBECONFIG)]
    .map((match) => match[1]!)
    .find((path) => !/\$[{(]?(K8S_AUTH_)?KUBECONFIG\b/.test(path) && resolve(path) !== resolve(ours));
}
