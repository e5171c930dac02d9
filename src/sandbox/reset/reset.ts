import { explain, KdevproxyError } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import { Turns } from '../../base/turns.js';
import { MANAGEMENT_ID } from '../../cluster/rancher/cluster-id.js';
import { isConnecting, isLease, isWrite } from '../../kube/request-info.js';
import type { OpenSandbox } from '../open.js';
import type { SandboxControls } from '../sandbox.js';
import { ResettableCluster, Unsettled } from './cluster.js';

function failureTo(verb: string, cause: unknown): KdevproxyError {
  const hint =
    cause instanceof Unsettled
      ? 'Stop the operator before reset(), or call snapshot() once it has done its first work.'
      : 'Check that it is not closed.';
  return new KdevproxyError('SANDBOX_FAILED', `cannot ${verb} the sandbox: ${explain(cause)}`, {
    hint,
    cause,
  });
}

/**
 * Takes the clusters as they are now for the start, and adds the way back there to the sandbox's controls.
 * Nobody waits for that first snapshot but a write that comes before it is taken.
 */
export async function withReset({ planes, store, model, controls }: OpenSandbox): Promise<SandboxControls> {
  const clusters = new Map([...planes].map(([id, plane]) => [id, new ResettableCluster(id, plane, store)]));
  const downstream = [...clusters.keys()].filter((id) => id !== MANAGEMENT_ID);
  // A sandbox that cannot be reset is still of use, so that failure waits for the first `reset()`.
  for (const id of downstream) clusters.get(id)!.begin().catch(ignore);
  model.beforeRelay.unshift((call, over) => {
    const cluster = clusters.get(call.id);
    if (!cluster || !isWrite(call)) return undefined;
    if (!isLease(call) && call.resource !== 'events' && !isConnecting(call)) cluster.noteWrite(over);
    return cluster.begin().catch(ignore);
  });

  const turns = new Turns();
  /** All have ended when this does, so that none overlaps the next turn. */
  async function inEach(verb: 'reset' | 'snapshot'): Promise<void> {
    const outcomes = await Promise.allSettled([...clusters.values()].map((cluster) => cluster[verb]()));
    const failed = outcomes.find((outcome) => outcome.status === 'rejected');
    if (failed) throw failureTo(verb, failed.reason);
  }

  let isTokenExpired = false;
  async function reset(): Promise<void> {
    await inEach('reset');
    for (const id of downstream) await controls.reconnect(id);
    if (isTokenExpired) await controls.renewToken();
    isTokenExpired = false;
  }

  return {
    ...controls,
    expireToken: () => controls.expireToken().then(() => void (isTokenExpired = true)),
    reset: () => turns.take(reset),
    snapshot: () => turns.take(() => inEach('snapshot')),
  };
}
