import { dirname, join } from 'node:path';
import { KdevproxyError } from '../../base/errors.js';
import { findProgram, isExecutable } from '../../base/processes/programs.js';
import { cacheFolder, fillCache } from './cache.js';
import { installFromConda } from './conda.js';
import { condaServes, condaVersion, serverProgramUrl, DEFAULT_RELEASE } from './releases.js';
import type { Search } from './search.js';
import { isRelease, minorOf, versionOf } from './version.js';

/** What envtest's archive lacks, and one package of conda-forge has. */
export const SERVER_PROGRAMS = ['kube-controller-manager', 'kube-scheduler'] as const;

/** Finds or installs one of the API server's minor version. A newer one would wait for kinds that are not served. */
export async function findServerProgram(
  name: (typeof SERVER_PROGRAMS)[number],
  search: Search,
  apiServer: string,
  urlOf = serverProgramUrl,
): Promise<string> {
  const beside = join(dirname(apiServer), name);
  if (isExecutable(beside)) return beside;

  const version = (await versionOf(apiServer)) ?? condaVersion(DEFAULT_RELEASE);
  const minor = minorOf(version);
  const cache = cacheFolder(search.env, minor);
  const cached = join(cache, name);
  if (isExecutable(cached)) return cached;
  const onPath = findProgram(name, search.env);
  if (onPath && isRelease(await versionOf(onPath), minor)) return onPath;

  const sources = {
    'conda-forge': (draft: string) =>
      installFromConda([`kubernetes-server=${condaVersion(minor)}`], draft, search),
    async 'The Kubernetes release'(draft: string) {
      const url = urlOf(version, name);
      if (!url) throw new Error('it has this program for Linux only');
      const { installProgram } = await import('./download.js');
      return installProgram(url, draft, search);
    },
  };
  const failures = await fillCache({ cache, needed: [name], welcome: SERVER_PROGRAMS, sources }, search);
  if (!failures) return cached;

  const message = `--controllers needs ${name} ${minor}, and it could be neither found nor installed`;
  const remedy = condaServes()
    ? "Install micromamba, with which kdevproxy gets it from conda-forge's kubernetes-server. Or put it"
    : `Nobody publishes it for Intel Macs. In a clone of Kubernetes at v${version}, run \`make WHAT=cmd/${name}\`, and put it`;
  throw new KdevproxyError('COMMAND_NOT_FOUND', `${message}. ${failures}`, {
    hint: `${remedy} on PATH, or in ${dirname(apiServer)}.`,
  });
}
