import { randomUUID } from 'node:crypto';
import * as v from 'valibot';
import { ignore } from '../../base/ignore.js';
import { Turns } from '../../base/turns.js';
import { poll } from '../../base/waiting.js';
import type { KubeClient } from '../../kube/client.js';

const LOOK_EVERY_MS = 400;
const START_LIMIT_MS = 120_000;
/** Hardly anyone watches these, and a reset does not count them. */
const PROBES = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';

/** Every kind of every group in one answer. Kubernetes 1.29 and older know only the second form. */
const ALL_KINDS = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .concat('application/json')
  .join();

type Start = () => { close(): Promise<void> };

/**
 * Keeps the garbage collector running, and starts it anew when the cluster's kinds have changed and come to rest.
 * It reads them at its start, and then catches up with all that it has missed.
 */
export class Collector {
  readonly #client: KubeClient;
  readonly #start: Start;
  readonly #closed = new AbortController();
  readonly #turns = new Turns();
  #running: { process: ReturnType<Start>; kinds: string; isAtWork: boolean } | undefined;

  constructor(client: KubeClient, start: Start) {
    this.#client = client;
    this.#start = start;
    let previous: string | undefined;
    const look = async () => {
      const kinds = await this.#servedKinds();
      if (kinds === previous) await this.#runFor(kinds);
      previous = kinds;
    };
    const { signal } = this.#closed;
    poll(() => this.#turns.take(look).catch(ignore), { pauseMs: LOOK_EVERY_MS, signal }).catch(ignore);
  }

  /** The collector never asks again about an owner that it has found gone, so it must not see one come back. */
  stoppedFor(work: () => Promise<void>): Promise<void> {
    return this.#turns.take(() => this.#stop().then(work));
  }

  /** Resolves when it knows the present kinds, and has collected an orphan to prove it. */
  untilAtWork(): Promise<void> {
    return this.#turns.take(async () => {
      await this.#runFor(await this.#servedKinds());
      if (!this.#running || this.#running.isAtWork) return;
      const name = `probe-${randomUUID()}`;
      const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name, uid: randomUUID() }];
      await this.#client.json('POST', PROBES, v.unknown(), { body: { metadata: { name, ownerReferences } } });
      const isGone = async () => !(await this.#client.find(`${PROBES}/${name}`, v.unknown()));
      const limits = { pauseMs: 20, timeoutMs: START_LIMIT_MS, signal: this.#closed.signal };
      if (!(await poll(isGone, limits))) throw new Error('the garbage collector does not work');
      this.#running.isAtWork = true;
    });
  }

  close(): Promise<void> {
    this.#closed.abort();
    // Not in turn: a call to an API server that hangs must not hold up the end.
    return this.#stop();
  }

  async #servedKinds(): Promise<string> {
    return JSON.stringify(await this.#client.json('GET', '/apis', v.unknown(), { accept: ALL_KINDS }));
  }

  async #runFor(kinds: string): Promise<void> {
    if (kinds === this.#running?.kinds) return;
    await this.#stop();
    if (!this.#closed.signal.aborted) this.#running = { process: this.#start(), kinds, isAtWork: false };
  }

  async #stop(): Promise<void> {
    await this.#running?.process.close();
    this.#running = undefined;
  }
}
