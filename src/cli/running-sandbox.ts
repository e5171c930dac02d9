import { readFile, readlink, rm, symlink } from 'node:fs/promises';
import { ignore } from '../base/ignore.js';
import { isListening } from '../cluster/kubeconfig/listening.js';
import type { Invocation } from './command.js';
import { memoryOf, remember } from './project-memory.js';

/** The kubeconfig of the sandbox that was started for this project, if it still runs. */
export async function runningSandbox(project: string): Promise<string | undefined> {
  try {
    const kubeconfig = await readlink(await memoryOf(project, 'running'));
    return (await isListening(JSON.parse(await readFile(kubeconfig, 'utf8')))) ? kubeconfig : undefined;
  } catch {
    return undefined;
  }
}

async function link(kubeconfig: string, project: string): Promise<string | undefined> {
  if (await runningSandbox(project)) return undefined;
  return remember(project, 'running', async (path) => {
    await rm(path, { force: true });
    await symlink(kubeconfig, path);
  });
}

/**
 * Lets other commands in the project and in the working folder find our sandbox, unless another came first.
 * Gives the way to undo it.
 */
export async function offerSandbox(
  kubeconfig: string | undefined,
  { project }: Pick<Invocation, 'project'>,
): Promise<() => Promise<void>> {
  const links = kubeconfig ? [await link(kubeconfig, project), await link(kubeconfig, '.')] : [];
  return async () => {
    for (const path of links) if (path) await rm(path, { force: true }).catch(ignore);
  };
}
