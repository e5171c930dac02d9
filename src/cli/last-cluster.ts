import { readFile, writeFile } from 'node:fs/promises';
import { KdevproxyError } from '../base/errors.js';
import { shellWord } from '../base/logger.js';
import { listOf } from '../base/options/options.js';
import { resolveRemotes } from '../cluster/kubeconfig/resolve.js';
import { serverOf } from '../kube/server-url.js';
import type { OpenProxy } from '../session/open.js';
import type { CommandSettings, Invocation } from './command.js';
import { isProject } from './config-search.js';
import { memoryOf, remember } from './project-memory.js';
import { ask } from './questions.js';

interface Place {
  readonly server: string;
  readonly context: string;
}

const store = (project: string, places: readonly Place[]) =>
  remember(project, 'last-cluster', (path) =>
    writeFile(path, places.map(({ context, server }) => `${server} ${context}`).join('\n')),
  );

/** A sandbox does not count: going back and forth between it and one real cluster is the usual day. */
export async function rememberClusters({ clusters, run }: OpenProxy, { project }: Invocation): Promise<void> {
  if (!run.isSandbox) await store(project, clusters);
}

async function lastClusters(project: string): Promise<Place[]> {
  const text = await memoryOf(project, 'last-cluster')
    .then((path) => readFile(path, 'utf8'))
    .catch(() => '');
  return [...text.matchAll(/^(\S+) (.*)$/gm)].map((match) => ({ server: match[1]!, context: match[2]! }));
}

/** Where the kubeconfig's current context leads. Nothing if the settings name a cluster, or pin that one. */
async function unnamedPlace(settings: CommandSettings): Promise<Place | undefined> {
  const { sandbox, contexts, rancherCluster, server: named, cluster, expectUid, pins = {} } = settings;
  if (sandbox || [contexts, rancherCluster, named, cluster, expectUid].flatMap(listOf).some(Boolean))
    return undefined;
  // The start reports a kubeconfig that is wrong.
  const remote = (await resolveRemotes(settings).catch(() => undefined))?.remotes[0];
  if (!remote) return undefined;
  const [context, server] = [remote.context, serverOf(remote)];
  const isPinned = Object.entries(pins).some(([name, pin]) => name === context || pin.server === server);
  return isPinned ? undefined : { context, server };
}

/**
 * Any `kubectl config use-context` changes the current context, and an operator writes wherever it starts.
 * Gives the cluster if it is the project's first, or the user has agreed to it.
 */
export async function confirmCurrentContext(
  { settings, project, terminal }: Invocation,
  signal: AbortSignal | undefined,
): Promise<Place | undefined> {
  const now = await unnamedPlace(settings);
  if (!now) return undefined;
  const earlier = await lastClusters(project);
  const last = earlier[0];
  if (!last) return now;
  if (earlier.some((each) => each.server === now.server)) return undefined;

  const news = `this project last ran on ${last.context} (${last.server}), and the current context is now ${now.context} (${now.server})`;
  if (!terminal.canPrompt) {
    settings.logger.info(news);
    return undefined;
  }
  const answer = await ask(terminal, [`kdevproxy: ${news}.`, `Run on ${now.context}? [y/N]`], signal);
  if (/^y(es)?$/i.test(answer)) return now;
  throw new KdevproxyError('WRONG_CLUSTER', `not running on ${now.context}`, {
    hint: `Name the cluster that you mean, as with --context ${shellWord(last.context)}.`,
  });
}

/** A script's command, or one that names its cluster, must not spare the operator's next start the question. */
export async function confirmForCommand(
  invocation: Invocation,
  signal: AbortSignal | undefined,
): Promise<void> {
  const { config, project } = invocation;
  const agreed = await confirmCurrentContext(invocation, signal);
  if (agreed && (config || isProject(project) || (await lastClusters(project)).length > 0))
    await store(project, [agreed]);
}
