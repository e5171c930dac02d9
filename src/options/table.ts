import type {
  FilterOptions,
  GuardOptions,
  IdentityOptions,
  ListenerOptions,
  RouteOptions,
  RunnerOptions,
  SeeingOptions,
  TargetOptions,
} from './options.js';

/** A list is a flag that repeats. Paths in `kdevproxy.yaml` are relative to that file. */
export type OptionType = 'text' | 'path' | 'switch' | 'number' | 'port' | 'texts' | 'paths' | 'pins';

export interface OptionSpec {
  readonly type: OptionType;
  readonly about: string;
  readonly alias?: string;
  readonly choices?: readonly string[];
}

/** Makes the compiler insist on one entry for each option of the library. */
type Specs<Options> = Record<keyof Options, OptionSpec>;

const target: Specs<Omit<TargetOptions, 'contexts'> & { context: never }> = {
  kubeconfig: { type: 'path', about: 'Kubeconfig file, in place of $KUBECONFIG or ~/.kube/config' },
  context: { type: 'texts', about: 'Context to use; repeat it for several clusters' },
  namespace: { type: 'text', alias: 'n', about: 'Default namespace' },
  rancherCluster: { type: 'texts', about: "Name or id of a cluster behind the context's Rancher" },
  sandbox: { type: 'switch', about: 'Start a local cluster and use that' },
  cluster: { type: 'text', about: 'Cluster entry of the kubeconfig to use' },
  user: { type: 'text', about: 'User entry of the kubeconfig to use' },
  server: { type: 'text', alias: 's', about: 'URL of the API server, with its path' },
  token: { type: 'text', about: 'Bearer token for the API server' },
  certificateAuthority: { type: 'path', about: "File with the server's certificate authority" },
  clientCertificate: { type: 'path', about: 'Client certificate file' },
  clientKey: { type: 'path', about: 'Client key file' },
  tlsServerName: { type: 'text', about: "Name to expect in the server's certificate" },
  insecureSkipTlsVerify: { type: 'switch', about: "Do not verify the server's certificate" },
};

const route: Specs<RouteOptions> = {
  proxyUrl: { type: 'text', about: 'HTTP, HTTPS or SOCKS5 proxy on the way to the cluster' },
  ignoreProxyEnv: { type: 'switch', about: 'Ignore HTTPS_PROXY and its relatives' },
  bastion: { type: 'text', about: 'Reach the cluster through ssh at [user@]host[:port]' },
  bastionOption: { type: 'texts', about: "KEY=VALUE for ssh's -o" },
  extraCa: { type: 'paths', about: "File of certificates to trust beside the kubeconfig's" },
  keepalive: { type: 'text', about: 'TCP keep-alive period, such as 30s' },
};

const listener: Specs<ListenerOptions> = {
  port: { type: 'port', alias: 'p', about: 'First local port; 0 picks a free one (run: 0, serve: 8001)' },
  address: { type: 'text', about: 'Address to listen on (127.0.0.1)' },
  unixSocket: { type: 'path', alias: 'u', about: 'Listen on this Unix socket instead of a port' },
  secure: { type: 'switch', about: 'HTTPS and a token (run: on, serve: off)' },
  writeKubeconfig: { type: 'path', about: 'Write a kubeconfig for other tools to this file' },
};

const filter: Specs<Omit<FilterOptions, 'apiPrefix' | 'www' | 'wwwPrefix'>> = {
  acceptHosts: { type: 'text', about: 'Regular expressions for the hosts to accept, with commas between' },
  acceptPaths: { type: 'text', about: 'Regular expressions for the paths to accept' },
  rejectPaths: {
    type: 'text',
    about: 'Regular expressions for the paths to refuse (without --secure: exec and attach)',
  },
  rejectMethods: { type: 'text', about: 'Regular expressions for the HTTP methods to refuse' },
  disableFilter: { type: 'switch', about: 'Accept every host, path and method' },
};

const serving: Specs<Omit<FilterOptions, keyof typeof filter> & { appendServerPath: never }> = {
  apiPrefix: { type: 'text', about: 'Path to serve the API under (/)' },
  www: { type: 'path', alias: 'w', about: 'Also serve the files in this folder' },
  wwwPrefix: { type: 'text', alias: 'P', about: 'Path to serve those files under (/static/)' },
  appendServerPath: {
    type: 'switch',
    about: "Accepted for kubectl's sake: the server's path is always kept",
  },
};

const runner: Specs<RunnerOptions> = {
  watch: { type: 'paths', about: 'Also watch this file or folder; --no-watch watches nothing' },
  ignore: { type: 'texts', about: 'Do not restart for files that match this .gitignore pattern' },
  poll: { type: 'switch', about: 'Poll for changes, for mounted folders' },
  debounce: { type: 'number', about: 'Milliseconds of quiet before a restart (200)' },
  build: { type: 'text', about: 'Shell command that builds the operator' },
  grace: { type: 'number', about: 'Seconds between SIGTERM and SIGKILL (10)' },
  env: { type: 'texts', alias: 'e', about: 'KEY=VALUE for the child' },
  envFile: { type: 'paths', about: 'File of variables for the child' },
  crds: { type: 'paths', about: 'File or folder of CRDs to apply first' },
  overwriteCrds: { type: 'switch', about: 'Also replace CRDs that kdevproxy did not create' },
  webhooks: { type: 'path', about: 'File or folder of webhook configurations' },
  releaseLeases: {
    type: 'switch',
    about: "Release a stopped operator's Leases; --no-release-leases keeps them",
  },
};

const guards: Specs<GuardOptions> = {
  allowManagement: { type: 'switch', about: "Allow Rancher's management cluster" },
  expectUid: { type: 'text', about: 'Refuse a cluster whose kube-system namespace has another UID' },
  pins: { type: 'pins', about: 'Such UIDs by context, as `kdevproxy pin` writes them' },
  readOnly: { type: 'switch', about: 'Refuse writes, exec, attach, port-forward and proxy calls' },
  dryRun: { type: 'switch', about: 'Have the server validate writes and store none' },
  writeNamespace: { type: 'texts', about: 'Refuse writes outside this namespace' },
};

const identity: Specs<IdentityOptions> = {
  as: { type: 'text', about: 'User to impersonate' },
  asGroup: { type: 'texts', about: 'Group to impersonate' },
  asUid: { type: 'text', about: 'UID to impersonate' },
  serviceAccount: { type: 'text', about: 'Run as the service account NAMESPACE/NAME' },
  rbacOut: { type: 'path', about: 'Write the roles that cover the calls to this file' },
  rbacCheck: { type: 'paths', about: 'Fail if the roles in this file or folder do not cover the calls' },
  owner: { type: 'text', about: 'Make RESOURCE/NAME the owner of everything that is created' },
};

const seeing: Specs<SeeingOptions> = {
  record: { type: 'path', about: 'Write every call to this file as JSON Lines' },
  inspect: { type: 'switch', about: 'Serve a live page of the calls' },
  inspectPort: { type: 'port', about: 'Port of that page (a free one)' },
};

const faults: Specs<{ fault: never }> = {
  fault: { type: 'texts', about: "Inject a failure: 'status=409,verb=update,resource=configmaps,times=1'" },
};

const output: Specs<{ logLevel: never; logFormat: never }> = {
  logLevel: {
    type: 'text',
    choices: ['error', 'warn', 'info', 'debug'],
    about: 'How much to say on stderr (info)',
  },
  logFormat: { type: 'text', choices: ['text', 'json'], about: 'Format of those messages (text)' },
};

/** The one source of the flags, the keys of `kdevproxy.yaml` and its JSON Schema. */
export const OPTION_GROUPS = {
  Target: target,
  Route: route,
  Listener: listener,
  Filter: filter,
  'As kubectl proxy': serving,
  Runner: runner,
  Guards: guards,
  Identity: identity,
  Seeing: seeing,
  Faults: faults,
  Output: output,
} satisfies Record<string, Record<string, OptionSpec>>;

export type OptionGroup = keyof typeof OPTION_GROUPS;

export const OPTIONS: ReadonlyMap<string, OptionSpec> = new Map(
  Object.values(OPTION_GROUPS).flatMap((group) => Object.entries<OptionSpec>(group)),
);

export const isList = ({ type }: OptionSpec): boolean => type === 'texts' || type === 'paths';

export const kebabCase = (name: string): string =>
  name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
