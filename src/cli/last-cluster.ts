import { readFile, writeFile } from 'node:fs/promises';
import { KdevproxyError } from '../base/errors.js';
import { shellWord } from '../base/logger.js';
import { listOf } from '../base/options/options.js';
import { resolveRemotes } from '../cluster/kubeconfig/resolve.js';
import { serverOf } from '../kube/server-url.js';
import type { OpenProxy } from '../session/open.js';
import type { Invocation } from './command.js';
import { memoryOf, remember } from './project-memory.js';
import { ask } from './questions.js';

/** A sandbox does not count: going back and forth between it and one real cluster is the usual day. */
export async function rememberClusters({ clusters, run }: OpenProxy, { project }: Invocation): Promise<void> {
  const lines = clusters.map(({ context, server }) => `${server} ${context}`);
  if (!run.isSandbox) await remember(project, 'last-cluster', (path) => writeFile(path, lines.join('\n')));
}

async function lastClusters(project: string): Promise<{ server: string; context: string }[]> {
  const text = await memoryOf(project, 'last-cluster')
    .then((path) => readFile(path, 'utf8'))
    .catch(() => '');
  return [...text.matchAll(/^(\S+) (.*)$/gm)].map((match) => ({ server: match[1]!, context: match[2]! }));
}

/** Any `kubectl config use-context` changes the current context, and an operator writes wherever it starts. */
export async function confirmCurrentContext(
  { settings, project, terminal }: Invocation,
  signal: AbortSignal,
): Promise<void> {
  const {
    sandbox,
    contexts,
    rancherCluster,
    server: named,
    cluster,
    expectUid,
    pins = {},
    logger,
  } = settings;
  if (sandbox || [contexts, rancherCluster, named, cluster, expectUid].flatMap(listOf).some(Boolean)) return;
  const earlier = await lastClusters(project);
  const last = earlier[0];
  if (!last) return;
  const remote = (await resolveRemotes(settings)).remotes[0]!;
  const [context, server] = [remote.context, serverOf(remote)];
  const isPinned = Object.entries(pins).some(([name, pin]) => name === context || pin.server === server);
  if (isPinned || earlier.some((each) => each.server === server)) return;

  const news = `this project last ran on ${last.context} (${last.server}), and the current context is now ${context} (${server})`;
  if (!terminal.canPrompt) return logger.warn(news);
  if (/^y(es)?$/i.test(await ask(terminal, [`kdevproxy: ${news}.`, `Run on ${context}? [y/N]`], signal)))
    return;
  throw new KdevproxyError('WRONG_CLUSTER', `not running on ${context}`, {
    hint: `Name the cluster that you mean, as with --context ${shellWord(last.context)}.`,
  });
}
