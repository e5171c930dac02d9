import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CleanupStack } from '../base/cleanup.js';
import type { Environment } from '../base/processes/programs.js';
import type { Watchdog } from '../base/processes/watchdog.js';
import type { Cluster } from '../cluster/cluster.js';
import { localKubeconfig, writeKubeconfig } from '../cluster/kubeconfig/local.js';
import type { Run } from '../features/feature.js';
import { prepareLocalSide } from '../http/listener/local-side.js';
import { readBody } from '../kube/body.js';
import { KubeClient } from '../kube/client.js';
import type { Handler } from '../kube/handler.js';
import { childEnvironment } from '../runner/environment/environment.js';
import type { OpenSandbox } from '../sandbox/open.js';

const WEBHOOK_IS_DOWN = /(?:failed calling|conversion) webhook/;
const [MAX_RETRIES, RETRY_MS] = [10, 200];

/** Where the steps work. Their calls meet no mishap. */
export interface Desk {
  /** For the first cluster. */
  readonly handler: Handler;
  readonly client: KubeClient;
  readonly namespace: string;
  readonly env: Environment;
  readonly watchdog: Watchdog;
  close(): Promise<void>;
}

interface Surroundings {
  readonly clusters: readonly Cluster[];
  readonly sandbox: OpenSandbox;
  readonly run: Run;
  readonly untilOperatorIsUp: () => Promise<void>;
}

/** That a webhook does not answer while we restart its operator is no fault of that operator. */
function outlastingRestarts(next: Handler, untilOperatorIsUp: () => Promise<void>): Handler {
  return async (given) => {
    const request = given.body && !given.upgrade ? { ...given, body: await readBody(given.body) } : given;
    for (let retries = 0; ; retries++) {
      const response = await next(request);
      if (response.status !== 500 || retries === MAX_RETRIES) return response;
      const body = await readBody(response.body);
      if (!WEBHOOK_IS_DOWN.test(body.toString())) return { ...response, body };
      await Promise.all([untilOperatorIsUp(), sleep(RETRY_MS)]);
    }
  };
}

export function openDesk({ clusters, sandbox, run, untilOperatorIsUp }: Surroundings): Promise<Desk> {
  return CleanupStack.guard(async (cleanup) => {
    const local = await prepareLocalSide({}, run.logger);
    const handlers = clusters.map(({ handler }) => outlastingRestarts(handler, untilOperatorIsUp));
    const served = [];
    for (const [index, cluster] of clusters.entries())
      served.push({ ...cluster, url: cleanup.use(await local.serve(handlers[index]!, index)).url });
    const kubeconfig = join(run.workspace.folder(), 'steps.json');
    await writeKubeconfig(kubeconfig, localKubeconfig(served, local.access));
    const inherited = {
      ...process.env,
      // The sandbox may have a kubectl for those who have none.
      PATH: [process.env.PATH, sandbox.assetsFolder].join(delimiter),
      KUBECACHEDIR: join(sandbox.folder, 'kubectl'),
    };
    const proxy = { KUBECONFIG: kubeconfig, K8S_AUTH_KUBECONFIG: kubeconfig, KDEVPROXY_URL: served[0]!.url };
    return {
      handler: handlers[0]!,
      client: new KubeClient(handlers[0]!),
      namespace: clusters[0]!.namespace,
      env: childEnvironment({ inherited, entries: await run.userEntries(), proxy }),
      watchdog: run.workspace.watchdog(),
      close: () => cleanup.close(),
    };
  });
}
