import { join } from 'node:path';
import { onAbort } from '../../base/abort.js';
import { startProgram } from '../program.js';
import { condaServes, findMicromamba } from './releases.js';
import type { Search } from './search.js';

const REPORT_EVERY_MS = 10_000;

/** The programs use no library of the environment that this creates, so they can be moved out of it. */
export async function installFromConda(packages: string[], draft: string, search: Search): Promise<string> {
  const { logger, signal, watchdog } = search;
  if (!condaServes()) throw new Error('it has no Kubernetes servers for Intel Macs');
  const micromamba = findMicromamba(search.env);
  if (!micromamba) throw new Error('micromamba is not on PATH');
  const prefix = join(draft, 'env');
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '-c', 'conda-forge', '--override-channels'];
  // A package cache of its own: an interrupted install cannot damage the user's, and leaves nothing.
  const env = { ...search.env, CONDA_PKGS_DIRS: join(draft, 'packages') };

  logger.info(`installing ${packages.join(' and ')} from conda-forge with micromamba; this happens once`);
  signal?.throwIfAborted();
  const program = startProgram(micromamba, [...args, ...packages], { cwd: draft, env, watchdog });
  let waitedMs = 0;
  const report = () =>
    logger.info(`micromamba is still installing (${(waitedMs += REPORT_EVERY_MS) / 1000} s)`);
  const reporter = setInterval(report, REPORT_EVERY_MS);
  const stopListening = onAbort(signal, () => void program.close());
  const how = await program.ended;
  stopListening();
  clearInterval(reporter);
  if (!program.succeeded) throw new Error(program.describe(how));
  return join(prefix, 'bin');
}
