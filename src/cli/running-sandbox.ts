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

async function linkAll(kubeconfig: string, places: readonly string[]): Promise<() => Promise<void>> {
  const links: (string | undefined)[] = [];
  for (const place of places) links.push(await link(kubeconfig, place));
  return async () => {
    for (const path of links) if (path) await rm(path, { force: true }).catch(ignore);
  };
}

/**
 * Lets other commands in the project and in the working folder find our sandbox, unless another came first.
 * A bare one leaves the file's ports, faults and Deployment to the first operator that joins. Gives the way to undo it.
 */
export function offerSandbox(
  kubeconfig: string | undefined,
  { project, isBare }: Pick<Invocation, 'project'> & { readonly isBare?: boolean },
): Promise<() => Promise<void>> {
  return linkAll(kubeconfig ?? '', kubeconfig ? [...(isBare ? [] : [kubeconfig]), project, '.'] : []);
}

/** Says that the proxy with this kubeconfig has the file's settings on that sandbox. Gives the way to undo it. */
export const takeFirstPlace = (sandbox: string, kubeconfig: string): Promise<() => Promise<void>> =>
  linkAll(kubeconfig, [sandbox]);

export const isFirstPlaceTaken = async (sandbox: string): Promise<boolean> =>
  !!(await runningSandbox(sandbox));
