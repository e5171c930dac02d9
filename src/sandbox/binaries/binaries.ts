import { explain, KdevproxyError } from '../../base/errors.js';
import { cacheFolder, fillCache, type Install } from './cache.js';
import { installFromConda } from './conda.js';
import type { Archive } from './envtest-release.js';
import { type Binaries, binariesIn, pathFolders, programIn } from './locate.js';
import type { Search } from './search.js';

function alreadyInstalled({ env, logger }: Search): Binaries | undefined {
  const assets = env.KUBEBUILDER_ASSETS;
  const chosen = assets ? binariesIn([assets]) : undefined;
  if (assets && !chosen) {
    logger.warn(`ignoring KUBEBUILDER_ASSETS: ${assets} does not hold both etcd and kube-apiserver`);
  }
  return chosen ?? binariesIn([cacheFolder(env)]) ?? binariesIn(pathFolders(env));
}

/** In the order in which they are tried. */
function installers(search: Search, archive: Archive | undefined): Record<string, Install> {
  return {
    async 'conda-forge'(draft) {
      const micromamba = programIn(pathFolders(search.env), 'micromamba') ?? search.env.MAMBA_EXE;
      if (!micromamba) throw new Error('micromamba is not on PATH');
      return installFromConda(micromamba, draft, search);
    },
    async 'The envtest archive'(draft) {
      if (!archive) throw new Error(`there is none for ${process.platform} on ${process.arch}`);
      const { installFromArchive } = await import('./download.js');
      return installFromArchive(archive, draft, search);
    },
  };
}

/** Finds etcd and kube-apiserver on this machine, or else installs them into our cache. */
export async function findBinaries(search: Search, archive: Archive | undefined): Promise<Binaries> {
  const installed = alreadyInstalled(search);
  if (installed) return installed;

  const reasons = [];
  for (const [source, install] of Object.entries(installers(search, archive))) {
    try {
      return await fillCache(cacheFolder(search.env), install, search.watchdog);
    } catch (error) {
      search.signal?.throwIfAborted();
      const reason = `${source}: ${explain(error)}`;
      search.logger.debug(reason);
      reasons.push(reason);
    }
  }
  const message = 'the sandbox needs etcd and kube-apiserver, and could neither find nor install them';
  throw new KdevproxyError('SANDBOX_FAILED', [message, ...reasons].join('. '), {
    hint:
      'Install both on PATH (conda-forge has them as etcd and kubernetes-server), or set ' +
      'KUBEBUILDER_ASSETS to the folder that `setup-envtest use -p path` prints.',
  });
}
