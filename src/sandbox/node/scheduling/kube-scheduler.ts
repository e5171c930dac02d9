import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import * as v from 'valibot';
import { onAbort } from '../../../base/abort.js';
import { ignore } from '../../../base/ignore.js';
import { listenOnLoopback } from '../../../base/loopback.js';
import { type Credentials, renderKubeconfig } from '../../credentials.js';
import { type ProgramOptions, startProgram } from '../../program.js';
import type { Supervisor } from '../../supervisor.js';
import type { Host } from '../containers/host.js';
import { askedOutcome, KEPT_PENDING } from '../outcome.js';
import { Pod } from '../pod.js';

/** The nodes have room for anything, and every claim is everywhere. */
const NO_DISKS = ['VolumeBinding', 'VolumeRestrictions', 'VolumeZone', 'NodeVolumeLimits'].map((name) => ({
  name,
}));
const NO_LIMITS = [{ name: 'NodeResourcesFit' }];

const Question = v.object({ Pod, NodeNames: v.array(v.string()) });

/** An extender, by which the annotation keeps a Pod off every node. It tells a caller nothing but what it sent. */
function createExtender() {
  return createServer((request, response) => {
    json(request)
      .then((body) => {
        const { Pod: pod, NodeNames } = v.parse(Question, body);
        const refusals = Object.fromEntries(NodeNames.map((name) => [name, KEPT_PENDING]));
        const isHeld = askedOutcome(pod, ignore) === 'pending';
        response.end(
          JSON.stringify(isHeld ? { NodeNames: [], FailedAndUnresolvableNodes: refusals } : { NodeNames }),
        );
      })
      .catch(() => response.destroy());
  });
}

export interface SchedulerOptions extends ProgramOptions {
  /** Gives the path of kube-scheduler. It is called only when a Pod needs that. */
  readonly findScheduler: () => Promise<string>;
  readonly credentials: Credentials;
  readonly supervisor: Supervisor;
}

/** It runs until the host's signal aborts. Rejects if the program cannot be had. */
export async function startKubeScheduler(
  { folder, server, signal }: Host,
  options: SchedulerOptions,
): Promise<void> {
  const path = await options.findScheduler();
  const extender = createExtender();
  const urlPrefix = `http://127.0.0.1:${await listenOnLoopback(extender)}`;
  onAbort(signal, () => extender.close().closeAllConnections());
  signal.throwIfAborted();
  const [kubeconfig, settingsFile] = [join(folder, 'scheduler-access.json'), join(folder, 'scheduler.json')];
  const settings = {
    apiVersion: 'kubescheduler.config.k8s.io/v1',
    kind: 'KubeSchedulerConfiguration',
    clientConnection: { kubeconfig, qps: 1000, burst: 1000 },
    leaderElection: { leaderElect: false },
    podMaxBackoffSeconds: 1,
    profiles: [{ plugins: { multiPoint: { disabled: NO_DISKS }, filter: { disabled: NO_LIMITS } } }],
    extenders: [{ urlPrefix, filterVerb: 'filter', nodeCacheCapable: true }],
  };
  const access = renderKubeconfig(
    [{ context: 'own', server: server.url }],
    server.ca,
    options.credentials.adminToken,
  );
  writeFileSync(kubeconfig, access, { mode: 0o600 });
  writeFileSync(settingsFile, JSON.stringify(settings));
  const program = startProgram(path, [`--config=${settingsFile}`, '--secure-port=0'], options);
  const watched = options.supervisor.watch(program);
  onAbort(signal, () => void watched.close());
}
