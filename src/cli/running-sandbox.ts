import { createHash } from 'node:crypto';
import { mkdir, readFile, readlink, realpath, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import { isListening } from '../cluster/kubeconfig/listening.js';
import type { Invocation } from './command.js';

type Place = Pick<Invocation, 'config'>;

/** A link to the kubeconfig of the sandbox that runs for this project. It lies outside the project. */
async function linkFor({ config }: Place): Promise<string> {
  const project = await realpath(dirname(config ?? '.'));
  const { XDG_CACHE_HOME = '' } = process.env;
  const cache = isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(homedir(), '.cache');
  return join(cache, 'kdevproxy', 'running', createHash('sha256').update(project).digest('hex'));
}

/** The kubeconfig of the sandbox that was started in this project's folder, if it still runs. */
export async function runningSandbox(place: Place): Promise<string | undefined> {
  try {
    const kubeconfig = await readlink(await linkFor(place));
    return (await isListening(JSON.parse(await readFile(kubeconfig, 'utf8')))) ? kubeconfig : undefined;
  } catch {
    return undefined;
  }
}

/** Lets one-off commands in this folder find our sandbox, unless another came first. Gives the way to undo it. */
export async function offerSandbox(
  kubeconfig: string | undefined,
  place: Place,
): Promise<() => Promise<void>> {
  const nothing = () => Promise.resolve();
  if (!kubeconfig || (await runningSandbox(place))) return nothing;
  try {
    const link = await linkFor(place);
    await mkdir(dirname(link), { recursive: true, mode: 0o700 });
    await rm(link, { force: true });
    await symlink(kubeconfig, link);
    return () => rm(link, { force: true }).catch(nothing);
  } catch {
    // The sandbox is as good without it, as in a home folder that is read-only.
    return nothing;
  }
}
