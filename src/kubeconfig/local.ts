import { createHash } from 'node:crypto';
import { rm, stat } from 'node:fs/promises';
import * as v from 'valibot';
import { KdevproxyError } from '../base/errors.js';
import type { Secret } from '../base/secret.js';
import { checkWritable, followLinks, writeFileAtomically } from '../files/atomic.js';
import { MIB } from '../files/text.js';
import { readYamlFile } from '../files/yaml.js';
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
  }),
});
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

export async function writeKubeconfig(path: string, config: LocalKubeconfig): Promise<void> {
  // A login or a sandbox can take minutes after the first check.
  await checkKubeconfigDestination(path);
  const extension = {
    formatVersion: FORMAT_VERSION,
    entries: [...new Set(entryNames(config))],
    logins: [...new Set(loginDigests(config))],
  };
  const text = JSON.stringify({ ...config, extensions: [{ name: 'kdevproxy', extension }] }, undefined, 2);
  await writeFileAtomically(path, `${text}\n`, 0o600);
}

/** A file that someone has saved another entry or login into is no longer ours. */
async function isOurs(path: string): Promise<boolean> {
  const [config] = await readYamlFile(path, {
    noun: 'kubeconfig',
    code: 'INVALID_FILE',
    maxBytes: MIB,
  }).catch(() => []);
  if (!v.is(Marked, config)) return false;
  const mark = config.extensions.find((extension) => v.is(Mark, extension));
  if (!mark) return false;
  const { entries, logins } = mark.extension;
  return (
    entryNames(config).every((name) => entries.includes(name)) &&
    loginDigests(config).every((digest) => logins.includes(digest))
  );
}

/** Fails unless `--write-kubeconfig` can write `path` without destroying anything. */
export async function checkKubeconfigDestination(path: string): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  if (existing && !(existing.isFile() && (await isOurs(path)))) {
    throw new KdevproxyError('INVALID_FILE', `${path} exists and is not a kubeconfig that kdevproxy wrote`, {
      hint: 'It was left untouched, as is a file of ours that has gained entries or logins. Give --write-kubeconfig another path.',
    });
  }
  await checkWritable(path);
}

export async function removeKubeconfig(path: string): Promise<void> {
  if (await isOurs(path)) await rm(await followLinks(path), { force: true });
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
