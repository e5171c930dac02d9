import { setTimeout as sleep } from 'node:timers/promises';
import { explain } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import type { KubeClient } from '../../kube/client.js';
import { FREE, Lease, LEASE_TYPE, leasePath, microTime } from '../../kube/lease.js';
import { hasStatus } from '../../pod/refusals.js';
import { nameOf } from './deployment.js';
import {
  type Action,
  type Event,
  type Instant,
  leads,
  type Seen,
  START,
  step,
  successor,
  type Terms,
} from './machine.js';
import { placeTaken } from './refusals.js';

/** It stays on the Lease, so that the next run finds it while no Pod holds it. */
export const DEPLOYMENT_NOTE = 'kdevproxy/deployment';
/** client-go's default. */
const DEFAULT_DURATION_MS = 15_000;
const CALL_TIMEOUT_MS = 4000;
const HAND_BACK_ATTEMPTS = 3;

const now = (): Instant => ({ steady: performance.now(), wall: Date.now() });

/** Stands for a Lease that does not exist. */
export const missingLease = (namespace: string, name: string): Lease => ({
  metadata: { namespace, name, resourceVersion: '' },
  spec: { holderIdentity: '' },
});

export function summarize({ metadata, spec }: Lease): Seen {
  // The duration in a free Lease is not the one that its candidates use.
  const seconds = spec.holderIdentity ? spec.leaseDurationSeconds : undefined;
  const durationMs = seconds ? seconds * 1000 : DEFAULT_DURATION_MS;
  return { version: metadata.resourceVersion, holder: spec.holderIdentity, durationMs };
}

export interface HolderOptions {
  /** As it was found. */
  readonly lease: Lease;
  /** `NAMESPACE/NAME` */
  readonly deployment: string;
  readonly terms: Terms;
  readonly client: KubeClient;
  readonly logger: Logger;
  /** The Lease is ours alone, and is deleted at the end. */
  readonly isTemporary: boolean;
}

/** Holds one real Lease. It carries out what the state machine decides. */
export class LeaseHolder {
  readonly #options: HolderOptions;
  readonly #closing = new AbortController();
  #lease: Lease;
  #next = START;
  #running: Promise<unknown> = Promise.resolve();
  #lastFailure: unknown;

  constructor(options: HolderOptions) {
    this.#options = options;
    this.#lease = options.lease;
  }

  /** Fails now if `take` would be forbidden, and changes nothing. */
  async rehearse(): Promise<void> {
    await this.#send({ ...LEASE_TYPE, ...this.#lease }, '?dryRun=All').catch((error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
    });
  }

  /** Resolves when the Lease is ours, with how long its old holder may still act. Then it keeps it. */
  take(): Promise<number> {
    const taken = this.#takeFirst();
    this.#running = taken.then(
      () => this.#keep(),
      () => {},
    );
    return taken;
  }

  /** Why the child may not write at this moment, if it may not. */
  whyNotLeading(): string | undefined {
    const { state } = this.#next;
    if (leads(state, now()) && !this.#closing.signal.aborted) return undefined;
    const lease = `the Lease ${nameOf(this.#lease)}`;
    if (this.#lastFailure) return `${lease} cannot be renewed (${explain(this.#lastFailure)})`;
    if (state.phase === 'outside') return `${state.rival?.holder ?? 'someone else'} holds ${lease}`;
    const other = successor(state, now(), this.#options.terms);
    return other ? `${other} held ${lease} and may still be acting` : `${lease} was not renewed in time`;
  }

  /** The Lease was ours when we last looked, or we were taking it. */
  get isOurs(): boolean {
    return this.#next.state.phase !== 'outside';
  }

  /** Hands the Lease back. A failure is only a warning, since it expires by itself. */
  async close(): Promise<void> {
    this.#closing.abort();
    await this.#running;
    if (!this.isOurs) return;
    await this.#handBack(HAND_BACK_ATTEMPTS).catch((error: unknown) =>
      this.#options.logger.warn(
        `cannot hand back the Lease ${nameOf(this.#lease)}, so it is left to expire: ${explain(error)}`,
      ),
    );
  }

  async #takeFirst(): Promise<number> {
    for (;;) {
      await this.#advance();
      const { state } = this.#next;
      if (this.#lastFailure) throw this.#lastFailure;
      if (state.phase === 'holding') return state.claim.waitMs;
      if (state.phase === 'outside' && state.rival) throw placeTaken(this.#options.deployment, state.rival);
    }
  }

  async #keep(): Promise<void> {
    while (!this.#closing.signal.aborted) await this.#advance();
  }

  async #advance(): Promise<void> {
    const event = await this.#perform(this.#next.action).catch((error: unknown): Event => {
      const isConflict = hasStatus(error, 409);
      if (!isConflict) this.#lastFailure = error;
      return { type: 'failed', isConflict };
    });
    this.#next = step(this.#next.state, event, this.#options.terms);
    if (event.type === 'written' || (event.type === 'read' && !this.isOurs)) this.#lastFailure = undefined;
  }

  async #perform(action: Action): Promise<Event> {
    switch (action.type) {
      case 'read':
        return { type: 'read', lease: await this.#read(), now: now() };
      case 'write': {
        const sentAt = now();
        await this.#write(action.holder, action.durationMs);
        return { type: 'written', sentAt, now: now() };
      }
      case 'rest':
        await sleep(action.ms, undefined, { signal: this.#closing.signal }).catch(() => {});
        return { type: 'rested' };
    }
  }

  #send(body: Lease, query = ''): Promise<Lease> {
    const { namespace, name, resourceVersion } = body.metadata;
    const [method, path] = resourceVersion
      ? ['PUT', leasePath(namespace, name)]
      : ['POST', leasePath(namespace)];
    return this.#options.client.json(method, path + query, Lease, { body, timeoutMs: CALL_TIMEOUT_MS });
  }

  async #read(): Promise<Seen> {
    const { namespace, name } = this.#lease.metadata;
    this.#lease = await this.#options.client
      .json('GET', leasePath(namespace, name), Lease, { timeoutMs: CALL_TIMEOUT_MS })
      .catch((error: unknown) => {
        if (hasStatus(error, 404)) return missingLease(namespace, name);
        throw error;
      });
    return summarize(this.#lease);
  }

  /** The resourceVersion that goes back with it makes this fail if anyone has written since we read. */
  async #write(holder: string, durationMs: number): Promise<void> {
    const { metadata, spec } = this.#lease;
    const renewTime = microTime(Date.now());
    const transition = { acquireTime: renewTime, leaseTransitions: (spec.leaseTransitions ?? 0) + 1 };
    const held = { holderIdentity: holder, leaseDurationSeconds: durationMs / 1000 };
    this.#lease = await this.#send({
      ...LEASE_TYPE,
      metadata: {
        ...metadata,
        annotations: { ...metadata.annotations, [DEPLOYMENT_NOTE]: this.#options.deployment },
      },
      spec: {
        ...spec,
        ...(holder ? held : FREE),
        renewTime,
        ...(holder !== spec.holderIdentity && transition),
      },
    });
  }

  async #handBack(attempts: number): Promise<void> {
    const { terms, logger, isTemporary, client } = this.#options;
    const { holder, durationMs } = await this.#read();
    if (holder !== terms.me) return;
    try {
      await this.#write(successor(this.#next.state, now(), terms), durationMs);
    } catch (error) {
      if (hasStatus(error, 409) && attempts > 1) return this.#handBack(attempts - 1);
      throw error;
    }
    const { metadata, spec } = this.#lease;
    if (!isTemporary) return logger.info(`handed back the Lease ${nameOf(this.#lease)}`);
    if (spec.holderIdentity) return;
    // It is free already, so it does no harm if the user may not delete it.
    const body = { preconditions: { resourceVersion: metadata.resourceVersion } };
    await client.send('DELETE', leasePath(metadata.namespace, metadata.name), {
      body,
      timeoutMs: CALL_TIMEOUT_MS,
    });
  }
}
