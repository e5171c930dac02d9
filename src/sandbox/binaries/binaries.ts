import { mkdir, symlink } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { KdevproxyError } from '../../base/errors.js';
import { findProgram } from '../../base/processes/programs.js';
import { cacheFolder, fillCache } from './cache.js';
import { installFromConda } from './conda.js';
import {
  checkOnOffer,
  condaServes,
  condaVersion,
  DEFAULT_RELEASE,
  envtestArchive,
  isOnConda,
} from './releases.js';
import type { Search } from './search.js';
import { SERVER_PROGRAMS } from './server-programs.js';
import { isRelease, minorOf, versionOf } from './version.js';

/** Absolute paths, because the programs run in another folder. */
export interface Binaries {
  readonly etcd: string;
  readonly apiServer: string;
}

/** Without a folder it looks on PATH. */
function binariesIn(env: NodeJS.ProcessEnv, folder?: string): Binaries | undefined {
  const [etcd, apiServer] = ['etcd', 'kube-apiserver'].map((name) =>
    findProgram(folder ? resolve(folder, name) : name, env),
  );
  return etcd && apiServer ? { etcd, apiServer } : undefined;
}

async function alreadyInstalled({ env, logger }: Search, wanted?: string): Promise<Binaries | undefined> {
  const assets = env.KUBEBUILDER_ASSETS;
  const chosen = assets ? binariesIn(env, assets) : undefined;
  if (assets && !chosen) {
    logger.warn(`ignoring KUBEBUILDER_ASSETS: ${assets} does not hold both etcd and kube-apiserver`);
  }
  const release = wanted ?? DEFAULT_RELEASE;
  const cached = [...new Set([release, minorOf(release)])].map((each) =>
    binariesIn(env, cacheFolder(env, each)),
  );
  for (const found of [chosen, ...cached, binariesIn(env)]) {
    if (found && (!wanted || isRelease(await versionOf(found.apiServer), wanted))) return found;
  }
  return undefined;
}

/** Finds etcd and kube-apiserver on this machine, of any release unless one is `wanted`, or else installs them. */
export async function findBinaries(
  search: Search,
  wanted?: string,
  archiveOf = envtestArchive,
): Promise<Binaries> {
  const installed = await alreadyInstalled(search, wanted);
  if (installed) return installed;

  const release = wanted ?? DEFAULT_RELEASE;
  if (wanted) checkOnOffer(wanted, search.env);
  const cache = cacheFolder(search.env, release);
  const conda = {
    'conda-forge': (draft: string) =>
      installFromConda([`kubernetes-server=${condaVersion(release)}`, 'etcd'], draft, search),
  };
  const envtest = {
    async 'The envtest archive'(draft: string) {
      const archive = archiveOf(release);
      if (!archive)
        throw new Error(`there is none for ${release} on ${process.platform} and ${process.arch}`);
      const { installFromArchive } = await import('./download.js');
      return installFromArchive(archive, draft, search);
    },
  };
  // conda-forge's etcd is old, and only the releases that we list are known to run on it.
  const sources = isOnConda(release) ? { ...conda, ...envtest } : { ...envtest, ...conda };
  const order = {
    cache,
    needed: ['etcd', 'kube-apiserver'],
    welcome: [...SERVER_PROGRAMS, 'kubectl'],
    sources,
  };
  const failures = await fillCache(order, search);
  if (!failures) return { etcd: join(cache, 'etcd'), apiServer: join(cache, 'kube-apiserver') };

  const message = `the sandbox needs etcd and kube-apiserver${wanted ? ` ${wanted}` : ''}, and could neither find nor install them`;
  throw new KdevproxyError('SANDBOX_FAILED', `${message}. ${failures}`, {
    hint:
      `Install both on PATH${condaServes() ? ' (conda-forge has them as etcd and kubernetes-server)' : ''}, or set ` +
      'KUBEBUILDER_ASSETS to the folder that `setup-envtest use -p path` prints.',
  });
}

/** Makes a folder that can serve as KUBEBUILDER_ASSETS. */
export async function linkAssets(
  folder: string,
  { etcd, apiServer }: Binaries,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const kubectl = findProgram(join(dirname(apiServer), 'kubectl'), env) ?? findProgram('kubectl', env);
  await mkdir(folder);
  for (const [name, path] of Object.entries({ etcd, 'kube-apiserver': apiServer, kubectl }))
    if (path) await symlink(path, join(folder, name));
}
