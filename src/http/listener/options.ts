import { type OptionsOf, path, port, text, toggle } from '../../base/options/spec.js';

export const LISTENER_OPTIONS = {
  /** Further clusters count up from here. A free port by default. */
  port: port('First local port; 0 picks a free one (run: 0, serve: 8001)', { alias: 'p' }),
  address: text('Address to listen on (127.0.0.1)'),
  unixSocket: path('Listen on this Unix socket instead of a port', { alias: 'u' }),
  /** HTTPS and a bearer token. On by default. */
  secure: toggle('HTTPS and a token (run: on, serve: off)', { onByDefault: true }),
  allowOtherUsers: toggle('Let other users of this machine into a listener that has no token'),
  writeKubeconfig: path('Write a kubeconfig for other tools to this file'),
};

/** As `kubectl proxy` has them. Patterns are regular expressions, separated by commas. */
export const FILTER_OPTIONS = {
  acceptHosts: text('Regular expressions for the hosts to accept, with commas between'),
  acceptPaths: text('Regular expressions for the paths to accept'),
  rejectPaths: text('Regular expressions for the paths to refuse (without --secure: exec and attach)'),
  rejectMethods: text('Regular expressions for the HTTP methods to refuse'),
  disableFilter: toggle('Accept every host, path and method'),
};

export const KUBECTL_PROXY_OPTIONS = {
  apiPrefix: text('Path to serve the API under (/)'),
  www: path('Also serve the files in this folder', { alias: 'w' }),
  wwwPrefix: text('Path to serve those files under (/static/)', { alias: 'P' }),
  appendServerPath: toggle("Accepted for kubectl's sake: the server's path is always kept"),
};

export type ListenerOptions = OptionsOf<typeof LISTENER_OPTIONS>;
export type FilterOptions = OptionsOf<
  typeof FILTER_OPTIONS & Omit<typeof KUBECTL_PROXY_OPTIONS, 'appendServerPath'>
>;
