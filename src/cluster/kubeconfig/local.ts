import { createHash } from 'node:crypto';
import { rm, stat } from 'node:fs/promises';
import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import { checkWritable, followLinks, writeFileAtomically } from '../../base/files/atomic.js';
import { MIB } from '../../base/files/text.js';
import { readYamlFile } from '../../base/files/yaml.js';
import { isRunning } from '../../base/processes/programs.js';
import type { Secret } from '../../base/secret.js';
import { isListening, serversIn } from './listening.js';
import type { Remote } from './remote.js';

const Names = v.array(v.looseObject({ name: v.string() }));
export const NamedEntries = v.looseObject({ clusters: Names, users: Names, contexts: Names });
export type LocalKubeconfig = v.InferOutput<typeof NamedEntries>;

const FORMAT_VERSION = 1;

/** The extension that marks a file as ours. kubectl keeps it when it rewrites the file, or merges it with others. */
const Mark = v.object({
  name: v.literal('kdevproxy'),
  extension: v.object({
    formatVersion: v.literal(FORMAT_VERSION),
    entries: v.array(v.string()),
    logins: v.array(v.string()),
    // 0.1.0 wrote neither of these.
    pid: v.optional(v.number()),
    sandbox: v.optional(v.string()),
  }),
});
type MarkFields = v.InferOutput<typeof Mark>['extension'];
const Marked = v.object({ ...NamedEntries.entries, extensions: v.array(v.unknown()) });

const entryNames = ({ clusters, users, contexts }: LocalKubeconfig) =>
  [...clusters, ...users, ...contexts].map(({ name }) => name);

const loginDigests = ({ users }: LocalKubeconfig) =>
  users.map(({ user }) =>
    createHash('sha256')
      .update(JSON.stringify(user ?? {}))
      .digest('hex'),
  );

export interface LocalCluster {
  readonly context: string;
  readonly namespace: string;
  readonly url: string;
}

/** The kubeconfig for clients of the proxy. The first cluster is the current one. */
export function localKubeconfig(
  clusters: readonly LocalCluster[],
  access: { ca: string; token: Secret } | undefined,
): LocalKubeconfig {
  // @kubernetes/client-node refuses http:// without this setting.
  const trust = access
    ? { 'certificate-authority-data': btoa(access.ca) }
    : { 'insecure-skip-tls-verify': true };
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': clusters[0]?.context,
    clusters: clusters.map(({ context, url }) => ({ name: context, cluster: { server: url, ...trust } })),
    users: clusters.map(({ context }) => ({
      name: context,
      user: access ? { token: access.token.reveal() } : {},
    })),
    contexts: clusters.map(({ context, namespace }) => ({
      name: context,
      context: { cluster: context, user: context, namespace },
    })),
  };
}

/** `sandbox` is the kubeconfig of the sandbox that `config` leads to, if it leads to one. */
export async function writeKubeconfig(
  path: string,
  config: LocalKubeconfig,
  sandbox?: string,
): Promise<void> {
  // A login or a sandbox can take minutes after the first check.
  await checkKubeconfigDestination(path, config);
  const extension: MarkFields = {
    formatVersion: FORMAT_VERSION,
    entries: [...new Set(entryNames(config))],
    logins: [...new Set(loginDigests(config))],
    pid: process.pid,
    sandbox,
  };
  const text = JSON.stringify({ ...config, extensions: [{ name: 'kdevproxy', extension }] }, undefined, 2);
  await writeFileAtomically(path, `${text}\n`, 0o600);
}

interface OwnFile extends MarkFields {
  readonly config: LocalKubeconfig;
}

/** A file that someone has saved another entry or login into is no longer ours. */
async function readOwnFile(path: string): Promise<OwnFile | undefined> {
  if (!(await stat(path).catch(() => undefined))?.isFile()) return undefined;
  const [config] = await readYamlFile(path, {
    noun: 'kubeconfig',
    code: 'INVALID_FILE',
    maxBytes: MIB,
  }).catch(() => []);
  if (!v.is(Marked, config)) return undefined;
  const mark = config.extensions.find((extension) => v.is(Mark, extension));
  if (!mark) return undefined;
  const { entries, logins } = mark.extension;
  const isIntact =
    entryNames(config).every((name) => entries.includes(name)) &&
    loginDigests(config).every((digest) => logins.includes(digest));
  return isIntact ? { ...mark.extension, config } : undefined;
}

/** The id alone would not tell: the system reuses ids, and a program goes on after it closes a proxy. */
async function isLive({ pid, config }: OwnFile): Promise<boolean> {
  return pid !== undefined && isRunning(pid) && isListening(config);
}

/** Nothing unless a kdevproxy that still serves wrote `path`. */
export async function liveWriterOf(path: string): Promise<Pick<MarkFields, 'pid' | 'sandbox'> | undefined> {
  const own = await readOwnFile(path);
  return own && (await isLive(own)) ? own : undefined;
}

/** Fails unless `--write-kubeconfig` can write `path` without destroying anything. */
export async function checkKubeconfigDestination(path: string, next?: LocalKubeconfig): Promise<void> {
  const own = await readOwnFile(path);
  if (!own && (await stat(path).catch(() => undefined))) {
    throw new KdevproxyError('INVALID_FILE', `${path} exists and is not a kubeconfig that kdevproxy wrote`, {
      hint: 'It was left untouched, as is a file of ours that has gained entries or logins. Give --write-kubeconfig another path.',
    });
  }
  // What listens at an address that we have by now is ourselves.
  const isAtOurAddress = serversIn(next).some((server) => serversIn(own?.config).includes(server));
  if (own && !isAtOurAddress && (await isLive(own))) {
    throw new KdevproxyError('INVALID_FILE', `${path} is in use by another kdevproxy (pid ${own.pid})`, {
      hint: 'It was left untouched. Use that one through this file, stop it, or give --write-kubeconfig another path.',
    });
  }
  await checkWritable(path);
}

export async function removeKubeconfig(path: string): Promise<void> {
  if ((await readOwnFile(path))?.pid === process.pid) await rm(await followLinks(path), { force: true });
}

/** Writing over the file that names the cluster would lose the way there, and can point the proxy at itself. */
export async function checkIsNotSource(path: string, { source }: Remote): Promise<void> {
  if (!source.cluster) return;
  const [written, read] = await Promise.all(
    [path, source.cluster.file].map((file) => stat(file).catch(() => undefined)),
  );
  if (!written || written.ino !== read?.ino || written.dev !== read.dev) return;
  throw new KdevproxyError('INVALID_FILE', `${path} is both the kubeconfig to read and the one to write`, {
    hint: "It was left untouched. Point --kubeconfig or KUBECONFIG at the cluster's own kubeconfig.",
  });
}
