import { type OptionsOf, paths, text, texts, toggle } from '../../base/options/spec.js';

/** How the cluster is reached. */
export const ROUTE_OPTIONS = {
  proxyUrl: text('HTTP, HTTPS or SOCKS5 proxy on the way to the cluster'),
  ignoreProxyEnv: toggle('Ignore HTTPS_PROXY and its relatives'),
  /** `[user@]host[:port]` */
  bastion: text('Reach the cluster through ssh at [user@]host[:port]'),
  /** `KEY=VALUE`, as for ssh's `-o`. */
  bastionOption: texts("KEY=VALUE for ssh's -o"),
  extraCa: paths("File of certificates to trust beside the kubeconfig's"),
  /** A Go duration, such as `30s`. */
  keepalive: text('TCP keep-alive period, such as 30s'),
};

export type RouteOptions = OptionsOf<typeof ROUTE_OPTIONS>;
