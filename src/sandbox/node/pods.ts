import { ignore } from '../../base/ignore.js';
import { addressPool, nodeAddressOf, POD_NETWORK } from './addresses.js';
import type { Host } from './containers/host.js';
import { RunningPod } from './containers/running-pod.js';
import { askedOutcome, realOutcome, usualOutcome } from './outcome.js';
import { nextCrashOf, type Outcome, statusOf } from './pod-status.js';
import { hasEnded, Pod, reportStatus } from './pod.js';
import { keyOf, pathOf, reconcile, type Step, write } from './reconcile.js';

/** A ReplicaSet replaces a Pod that has ended at once, and so would make new ones as fast as it can. */
const REPLACED_POD_LIFE_MS = 5000;

const isLive = (pod: Pod) => !hasEnded(pod) && !pod.metadata.deletionTimestamp;

/** Does for the Pods of one cluster what their kubelets would. */
export class Pods {
  readonly #host: Host;
  readonly #running = new Map<string, RunningPod>();
  readonly #closing = new Set<Promise<void>>();
  readonly #nextAddress = addressPool(POD_NETWORK);
  #revisit: (key?: string) => void = ignore;

  constructor(host: Host) {
    this.#host = host;
  }

  named(namespace: string, name: string): RunningPod | undefined {
    return this.#running.get(`${namespace}/${name}`);
  }

  /** Pods on the host's network share their node's address, so the port decides among them. */
  at(address: string, port: number): RunningPod | undefined {
    const there = [...this.#running.values()].filter(
      (each) => each.address === address && !each.ended.aborted,
    );
    return there.find((each) => each.localPort(port)) ?? there[0];
  }

  /** Follows the Pods until the host's signal aborts. `schedule` gets those that have no node. */
  follow(schedule: Step<Pod>): Promise<void> {
    const step: Step<Pod> = async (pod, all) => {
      if (!pod.spec.nodeName) return schedule(pod, all);
      const running = this.#runningFor(pod, all);
      if (hasEnded(pod)) running.end();
      if (pod.metadata.deletionTimestamp) return this.#remove(running);
      if (!hasEnded(pod)) return this.#run(running);
    };
    return reconcile(this.#host, '/api/v1/pods', Pod, step, {
      onStart: (revisit) => this.#host.rules.onChange((this.#revisit = revisit)),
      onGone: (pod) => this.#forget(keyOf(pod)),
    });
  }

  /** Resolves when no process is left. */
  async close(): Promise<void> {
    for (const key of this.#running.keys()) this.#forget(key);
    await Promise.all(this.#closing);
  }

  #forget(key: string): void {
    const closing = this.#running.get(key)?.close();
    if (!closing) return;
    this.#running.delete(key);
    this.#closing.add(closing);
    void closing.then(() => this.#closing.delete(closing));
  }

  #runningFor(pod: Pod, all: ReadonlyMap<string, Pod>): RunningPod {
    const key = keyOf(pod);
    // A reset can take a Pod back to before its end.
    const before = this.#running.get(key)?.pod;
    if (before && !isLive(before) && isLive(pod)) this.#forget(key);
    let running = this.#running.get(key);
    if (!running) {
      const given = pod.spec.hostNetwork ? nodeAddressOf(pod.spec.nodeName) : pod.status.podIP;
      const address = given ?? this.#nextAddress([...all.values()].map(({ status }) => status.podIP));
      running = new RunningPod(pod, address, this.#host, () => this.#revisit(key));
      this.#running.set(key, running);
    }
    running.pod = pod;
    return running;
  }

  #show(running: RunningPod, outcome: Outcome): Promise<void> {
    const { pod, address } = running;
    const placement = {
      address,
      nodeAddress: nodeAddressOf(pod.spec.nodeName),
      processes: running.statuses(),
    };
    return reportStatus(this.#host.client, pod, statusOf(pod, outcome, placement, Date.now()));
  }

  async #remove(running: RunningPod): Promise<number | void> {
    const { pod } = running;
    const { uid, finalizers, deletionGracePeriodSeconds, deletionTimestamp = '' } = pod.metadata;
    // The timestamp is rounded down to a second.
    const leftMs = deletionGracePeriodSeconds ? Date.parse(deletionTimestamp) + 1000 - Date.now() : 0;
    if (!running.stop(leftMs <= 0)) return Math.max(leftMs, 0);
    // Who holds a finalizer, as a Job does, waits to see how the Pod ended.
    if (finalizers && !hasEnded(pod)) return this.#show(running, 'fail');
    if (finalizers && deletionGracePeriodSeconds === 0) return;
    await write(this.#host.client, 'DELETE', pathOf('pods', pod), {
      gracePeriodSeconds: 0,
      preconditions: { uid },
    });
  }

  async #run(running: RunningPod): Promise<number | void> {
    const { pod } = running;
    const { metadata, spec, status } = pod;
    const asked = askedOutcome(pod, this.#host.warn);
    running.applyRules(asked === undefined || asked === 'ready' || asked === 'unready');
    const real = realOutcome(pod, running.statuses());
    if (real) return this.#show(running, real === 'ready' ? (asked ?? real) : real);

    const outcome = asked ?? usualOutcome(pod);
    const now = Date.now();
    if (outcome === 'succeed' || outcome === 'fail') {
      const meanwhile = outcome === 'succeed' ? 'ready' : 'unready';
      if (status.phase !== 'Running') return this.#show(running, meanwhile);
      const isReplaced = metadata.ownerReferences && spec.restartPolicy === 'Always';
      const leftMs = Date.parse(status.startTime ?? '') + REPLACED_POD_LIFE_MS - now;
      if (isReplaced && leftMs > 0) return this.#show(running, meanwhile).then(() => leftMs);
    }
    await this.#show(running, outcome);
    const first = status.containerStatuses?.[0];
    if (outcome === 'crash-loop' && first) return Math.max(nextCrashOf(first) - now, 1000);
  }
}
