import { resolve } from 'node:path';
import { attempt } from '../../base/attempt.js';
import { invalidOption } from '../../base/errors.js';
import { listOf } from '../../base/options/options.js';
import { Secret } from '../../base/secret.js';
import { serverOf } from '../../kube/server-url.js';
import { chooseEntry, nothingChosen } from './choose.js';
import { type ClusterSection, readCluster, readContext, readUser } from './entries.js';
import { type Entry, type Kubeconfig, kubeconfigPaths, loadKubeconfig } from './load.js';
import { checkIsNotSource } from './local.js';
import { hasLogin, impersonationOf, loginOf } from './login.js';
import type { ChoiceOptions, KubeconfigOptions } from './options.js';
import { describeTypo, type Overrides, type Remote, type TlsSettings } from './remote.js';
import { type ParsedServer, parseServerUrl, serverOfDashboardPage } from './server-url.js';

const SERVER_HINT = 'Write it like https://rancher.example/k8s/clusters/c-m-abc.';

export interface Resolution {
  readonly remotes: Remote[];
  /** Every context in the files that has a server, for hints. */
  readonly contexts: { name: string; server: string }[];
}

function overridesOf(options: KubeconfigOptions): Overrides {
  const path = (file: string | undefined) => file && resolve(file);
  return {
    namespace: options.namespace,
    cluster: options.cluster,
    user: options.user,
    server: options.server ? new Secret(options.server) : undefined,
    token: options.token ? new Secret(options.token) : undefined,
    certificateAuthority: path(options.certificateAuthority),
    clientCertificate: path(options.clientCertificate),
    clientKey: path(options.clientKey),
    tlsServerName: options.tlsServerName,
    insecureSkipTlsVerify: options.insecureSkipTlsVerify,
  };
}

function chosenServer(cluster: ClusterSection, overrides: Overrides): ParsedServer {
  const text = overrides.server?.reveal() ?? cluster.fields.server;
  if (!text) {
    const [typo] = cluster.typos;
    throw cluster.invalid('has no server', typo ? describeTypo(typo) : 'Add one, or pass --server.');
  }
  const server = parseServerUrl(text);
  const refuse = (problem: string, hint: string) =>
    overrides.server
      ? invalidOption(`--server is ${problem}`, hint)
      : cluster.invalid(`has a server that is ${problem}`, hint);
  if (typeof server === 'string') throw refuse(`not a usable URL: ${server}`, SERVER_HINT);
  const meant = serverOfDashboardPage(server);
  if (meant) throw refuse("a page of Rancher's dashboard", `The cluster's own URL is ${meant}`);
  return server;
}

function entryServer({ fields }: ClusterSection): string | undefined {
  const server = parseServerUrl(fields.server ?? '');
  return typeof server === 'string' ? undefined : serverOf(server);
}

function tlsOf(cluster: ClusterSection, overrides: Overrides): TlsSettings {
  const { fields } = cluster;
  const { certificateAuthority: file, insecureSkipTlsVerify = false } = overrides;
  // The entry's name is for the entry's server, so `--server` drops it.
  const serverName = overrides.tlsServerName || (overrides.server ? undefined : fields['tls-server-name']);
  if (file && insecureSkipTlsVerify) {
    const message = '--certificate-authority and --insecure-skip-tls-verify contradict each other';
    throw invalidOption(message, 'Pass one of the two.');
  }
  // Either flag replaces both fields.
  if (file) return { ca: { file }, serverName, insecure: false };
  if (insecureSkipTlsVerify) return { serverName, insecure: true };

  const ca = cluster.pem(
    'certificate-authority',
    fields['certificate-authority'],
    fields['certificate-authority-data'],
  );
  const insecure = fields['insecure-skip-tls-verify'];
  if (ca && insecure) {
    throw cluster.invalid(
      'has both a certificate authority and insecure-skip-tls-verify',
      'Remove one of the two.',
    );
  }
  return { ca, serverName, insecure };
}

function chooseSections(config: Kubeconfig, name: string | undefined, overrides: Overrides) {
  const context = readContext(name === undefined ? undefined : chooseEntry(config, 'context', name));
  // An entry that the context names may be missing where flags stand in for it.
  const entry = (kind: 'cluster' | 'user', replaced: unknown): Entry | undefined => {
    const wanted = overrides[kind] || context.fields[kind];
    if (!wanted) return undefined;
    return replaced && !overrides[kind]
      ? config.entries[kind].get(wanted)
      : chooseEntry(config, kind, wanted);
  };
  const cluster = readCluster(entry('cluster', overrides.server));
  if (!cluster.entry && !overrides.server) {
    throw context.entry
      ? context.invalid('names no cluster', 'Add one, or pass --cluster.')
      : nothingChosen(config);
  }
  const server = chosenServer(cluster, overrides);
  const secure = server.origin.startsWith('https:');
  const user = readUser(entry('user', overrides.token ?? (overrides.clientCertificate || !secure)));
  return { context, cluster, user, server, secure };
}

const placeOf = (entry: Entry | undefined) => entry && { name: entry.name, file: entry.file };

export function resolveRemote(config: Kubeconfig, name: string | undefined, overrides: Overrides): Remote {
  const { context, cluster, user, server, secure } = chooseSections(config, name, overrides);
  const { 'proxy-url': proxyUrl, 'disable-compression': disableCompression } = cluster.fields;
  const configured = loginOf(user, cluster, overrides);
  const login = secure ? configured : {};
  return {
    context: name ?? cluster.entry?.name ?? 'default',
    namespace: overrides.namespace || (context.fields.namespace ?? 'default'),
    origin: server.origin,
    basePath: server.basePath,
    impersonation: impersonationOf(user),
    tls: secure ? tlsOf(cluster, overrides) : { insecure: false },
    // Go's HTTP client puts a URL's password into the header before kubectl's own logins get a turn.
    login: server.userinfo ? { basic: server.userinfo, certificate: login.certificate } : login,
    proxyUrl: proxyUrl ? new Secret(proxyUrl) : undefined,
    disableCompression,
    source: {
      files: config.files,
      context: name,
      overrides,
      cluster: placeOf(cluster.entry),
      user: placeOf(user.entry),
      server: serverOf(server),
      entryServer: entryServer(cluster),
      loginWithheld: !secure && hasLogin(configured),
      typos: [context, cluster, user].flatMap(({ typos }) => typos),
    },
  };
}

function usableContexts({ entries }: Kubeconfig): Resolution['contexts'] {
  return [...entries.context.values()].flatMap((entry) => {
    const server = attempt(() =>
      entryServer(readCluster(entries.cluster.get(readContext(entry).fields.cluster ?? ''))),
    );
    return server ? [{ name: entry.name, server }] : [];
  });
}

/** Reads the kubeconfig by kubectl's rules: one remote for each context, or for the current one. */
export async function resolveRemotes(
  options: KubeconfigOptions &
    Pick<ChoiceOptions, 'contexts'> & { readonly writeKubeconfig?: string | undefined },
): Promise<Resolution> {
  const config = await loadKubeconfig(kubeconfigPaths(options.kubeconfig), {
    mustExist: !!options.kubeconfig,
  });
  const overrides = overridesOf(options);
  const asked = listOf(options.contexts).map((name) => name || config.currentContext);
  const names = new Set(asked.length > 0 ? asked : [config.currentContext]);
  const remotes = [...names].map((name) => resolveRemote(config, name, overrides));
  if (options.writeKubeconfig)
    for (const remote of remotes) await checkIsNotSource(options.writeKubeconfig, remote);
  return { remotes, contexts: usableContexts(config) };
}
