import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../kube/client.js';

const POLL_MS = 400;

/** Every kind of every group in one answer. Kubernetes 1.29 and older know only the second form. */
const ALL_KINDS = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .concat('application/json')
  .join();

async function servedKinds(client: KubeClient): Promise<string | undefined> {
  const answer = await client.send('GET', '/apis', { accept: ALL_KINDS }).catch(() => undefined);
  return answer?.status === 200 ? answer.body.toString() : undefined;
}

/**
 * Keeps the garbage collector running until `signal` aborts, and starts it anew when the cluster's kinds have
 * changed and come to rest. It reads them at its start, and then catches up with all that it has missed.
 */
export async function keepCollectorCurrent(
  client: KubeClient,
  start: () => { close(): Promise<void> },
  signal: AbortSignal,
): Promise<void> {
  let collector: ReturnType<typeof start> | undefined;
  let previous: string | undefined;
  let isCurrent = false;
  while (!signal.aborted) {
    const kinds = (await servedKinds(client)) ?? previous;
    if (kinds !== previous) isCurrent = false;
    else if (!isCurrent && !signal.aborted) {
      await collector?.close();
      collector = start();
      isCurrent = true;
    }
    previous = kinds;
    await sleep(POLL_MS, undefined, { signal }).catch(() => {});
  }
  await collector?.close();
}
