import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import * as v from 'valibot';
import { CleanupStack } from '../base/cleanup.js';
import {
  checkKubeconfigDestination,
  NamedEntries,
  removeKubeconfig,
  writeKubeconfig,
} from '../cluster/kubeconfig/local.js';
import { launchSandbox } from '../session/sandbox.js';
import type { Invocation } from './command.js';
import { followPodRules } from './pod-rules.js';
import { exportLine } from './ready-line.js';
import { offerSandbox } from './running-sandbox.js';
import { stopSignal, untilAborted } from './signals.js';
import { formatTable } from './table.js';

const OwnFlags = v.object({
  cluster: v.optional(v.array(v.string())),
  writeKubeconfig: v.optional(v.string()),
});

export default async function sandbox(invocation: Invocation): Promise<number> {
  const { configEnv, own, project, home, terminal } = invocation;
  const { sandbox: _implied, expectUid: _none, ...settings } = invocation.settings;
  const { cluster: ids, writeKubeconfig: copy } = v.parse(OwnFlags, own);
  if (copy) await checkKubeconfigDestination(copy);
  const signal = stopSignal();

  return CleanupStack.during(async (cleanup) => {
    const started = cleanup.use(
      await launchSandbox({ ...settings, clusters: ids, signal }, { configEnv, home, terminal }),
    );
    const { kubeconfigPath, clusters } = started;
    followPodRules(started, invocation);
    cleanup.defer(await offerSandbox(kubeconfigPath, { project, isBare: !settings.writeEnv }));
    if (copy) {
      const entries = v.parse(NamedEntries, JSON.parse(await readFile(kubeconfigPath, 'utf8')));
      await writeKubeconfig(copy, entries, kubeconfigPath);
      cleanup.defer(() => removeKubeconfig(copy));
    }
    const kubeconfig = copy ? resolve(copy) : kubeconfigPath;
    const table = formatTable([
      ['CONTEXT', 'SERVER'],
      ...clusters.map(({ context, server }) => [context, server]),
    ]);
    process.stdout.write(
      own.json ? `${JSON.stringify({ kubeconfig, clusters })}\n` : `${table}\n${exportLine(kubeconfig)}\n`,
    );
    const fate = settings.state ? `keeps its data in ${settings.state}` : 'removes its data';
    settings.logger.info(`Ctrl-C stops the sandbox and ${fate}`);

    await untilAborted(signal);
    return 0;
  });
}
