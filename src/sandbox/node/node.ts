import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import type { CleanupStack } from '../../base/cleanup.js';
import { explain } from '../../base/errors.js';
import { type Logger, onceEach, printable } from '../../base/logger.js';
import { adminClient } from '../client.js';
import { addressBalancers } from './balancers.js';
import type { Host } from './containers/host.js';
import { planEgress, serveEgress } from './kubelet/egress.js';
import { createKubelet } from './kubelet/kubelet.js';
import { Pods } from './pods.js';
import { registerNodes } from './registration.js';
import type { RuleBook } from './rules/rule-book.js';
import { type SchedulerOptions, startKubeScheduler } from './scheduling/kube-scheduler.js';
import { createScheduler } from './scheduling/scheduler.js';
import { addDefaultClass, deleteReleasedVolumes, provisionVolumes } from './volumes.js';

const FLAGS = [
  // The address of this type leads to our kubelet.
  '--kubelet-preferred-address-types=InternalDNS',
  // No controller would take its not-ready taint off again.
  '--disable-admission-plugins=TaintNodesByCondition',
];

/** What the user asked of the nodes. */
export interface NodeSettings extends Pick<SchedulerOptions, 'findScheduler'> {
  readonly rules: RuleBook;
  readonly nodeCount: number | undefined;
}

export interface NodeOptions extends NodeSettings, SchedulerOptions {
  readonly folder: string;
  readonly stateFolder: string | undefined;
  readonly logger: Logger;
}

export interface NodePlan {
  /** For the cluster's API server. */
  readonly flags: readonly string[];
  /** Resolves when a Pod that is made will run. */
  start(url: string, cleanup: CleanupStack): Promise<void>;
}

/** Plays the parts of one cluster that need machines: scheduler, kubelets, storage and load balancers. */
export function planNodes(options: NodeOptions): NodePlan {
  const { rules, watchdog, credentials, logger } = options;
  const folder = mkdtempSync(join(options.folder, '/'));
  const claimsFolder = join(options.stateFolder ?? options.folder, 'claims');
  const egress = planEgress(folder);

  async function start(url: string, cleanup: CleanupStack): Promise<void> {
    const { client, signal, close } = adminClient(url, credentials);
    const warnOnce = onceEach(logger);
    const warn = (message: string) => warnOnce(printable(message));
    const server = { url, ca: credentials.ca };
    const host: Host = {
      client,
      signal,
      logger,
      warn,
      rules,
      watchdog,
      folder,
      claimsFolder,
      server,
      egress: egress.socketPath,
    };
    const pods = cleanup.use(new Pods(host));
    cleanup.defer(close);
    await serveEgress(host, pods, createKubelet(credentials.serving, pods), cleanup);
    const [count] = await Promise.all([registerNodes(host, options.nodeCount), addDefaultClass(host)]);

    Promise.all([
      pods.follow(createScheduler(host, () => startKubeScheduler(host, options), count > 1)),
      provisionVolumes(host, claimsFolder),
      deleteReleasedVolumes(host),
      addressBalancers(host),
    ]).catch((error: unknown) =>
      logger.error(`the sandbox's node has stopped, start it again: ${explain(error)}`),
    );
  }

  return { flags: [...FLAGS, ...egress.flags], start };
}
