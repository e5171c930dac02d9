import { setTimeout as sleep } from 'node:timers/promises';
import { explain } from '../../../base/errors.js';
import { ignore } from '../../../base/ignore.js';
import type { Logger } from '../../../base/logger.js';
import { poll } from '../../../base/waiting.js';
import type { KubeClient } from '../../../kube/client.js';
import { free, Lease, LEASE_TYPE, leasePath, microTime, needsHolder } from '../../../kube/lease.js';
import { despiteConflicts, hasStatus, unlessStatus } from '../../../kube/refusals.js';
import { nameOf } from '../../../pod/workload.js';
import {
  type Action,
  confirms,
  type Event,
  hasPassedOn,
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
export const CALL = { timeoutMs: 4000 };
/** A standby asks for its Lease about every 2 s. */
const TAKEN_BACK_MS = 5000;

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
  /** A Lease that is ours alone is deleted. For another, this can wait to see whether a copy takes it. */
  readonly afterHandBack: 'delete' | ((isTakenBack: () => Promise<boolean>) => Promise<void>);
}

/** Holds one real Lease. It carries out what the state machine decides. */
export class LeaseHolder {
  readonly #options: HolderOptions;
  readonly #closing = new AbortController();
  #lease: Lease;
  #next = START;
  #running: Promise<unknown> = Promise.resolve();
  #lastFailure: unknown;
  /** What a read for one of the child's writes found wrong, until our next write. */
  #doubt: string | undefined;

  constructor(options: HolderOptions) {
    this.#options = options;
    this.#lease = options.lease;
  }

  /** Fails now if `take` would be forbidden, and changes nothing. */
  async rehearse(): Promise<void> {
    await this.#send({ ...LEASE_TYPE, ...this.#lease }, '?dryRun=All').catch(unlessStatus(409));
  }

  /** Resolves when the Lease is ours, with how long its old holder may still act. Then it keeps it. */
  take(): Promise<number> {
    const taken = this.#takeFirst();
    this.#running = taken.then(() => this.#keep(), ignore);
    return taken;
  }

  /** Why the child may not write at this moment, if it may not. */
  whyNotLeading(): string | undefined {
    const { state } = this.#next;
    if (leads(state, now()) && !this.#closing.signal.aborted) return this.#doubt;
    const lease = `the Lease ${nameOf(this.#lease)}`;
    if (this.#lastFailure) return `${lease} cannot be renewed (${explain(this.#lastFailure)})`;
    if (state.phase === 'outside') return `${state.rival?.holder ?? 'someone else'} holds ${lease}`;
    const other = successor(state, now(), this.#options.terms);
    if (other === this.#options.terms.me)
      return `${lease} was deleted, and another holder may still be acting`;
    return other ? `${other} held ${lease} and may still be acting` : `${lease} was not renewed in time`;
  }

  /** The same, by a read that begins now. */
  async confirm(): Promise<string | undefined> {
    const seen = summarize(await this.#fetch());
    if (confirms(seen, this.#options.terms)) return undefined;
    return (this.#doubt = `${seen.holder || 'nobody'} holds the Lease ${nameOf(this.#lease)}`);
  }

  async hasPassedOn(): Promise<boolean> {
    return hasPassedOn(summarize(await this.#fetch()), this.#options.terms);
  }

  /** Hands the Lease back. A failure is only a warning, since it expires by itself. */
  async close(): Promise<void> {
    const { logger, afterHandBack } = this.#options;
    this.#closing.abort();
    await this.#running;
    if (this.#next.state.phase === 'outside') return;
    const name = nameOf(this.#lease);
    try {
      if (!(await despiteConflicts(() => this.#handBack()))) return;
    } catch (error) {
      return logger.warn(`cannot hand back the Lease ${name}, so it is left to expire: ${explain(error)}`);
    }
    if (afterHandBack !== 'delete') logger.info(`handed back the Lease ${name}`);
    await (afterHandBack === 'delete' ? this.#delete() : afterHandBack(() => this.#isTakenBack())).catch(
      ignore,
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
    if (event.type === 'written' || (event.type === 'read' && this.#next.state.phase === 'outside'))
      this.#lastFailure = this.#doubt = undefined;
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
        await sleep(action.ms, undefined, { signal: this.#closing.signal }).catch(ignore);
        return { type: 'rested' };
    }
  }

  #send(body: Pick<Lease, 'metadata'> & { spec: object }, query = ''): Promise<Lease> {
    const { namespace, name, resourceVersion } = body.metadata;
    const [method, path] = resourceVersion
      ? ['PUT', leasePath(namespace, name)]
      : ['POST', leasePath(namespace)];
    return this.#options.client.json(method, path + query, Lease, { ...CALL, body });
  }

  async #fetch(): Promise<Lease> {
    const { namespace, name } = this.#lease.metadata;
    const reading = this.#options.client.json('GET', leasePath(namespace, name), Lease, CALL);
    return (await reading.catch(unlessStatus(404))) ?? missingLease(namespace, name);
  }

  async #read(): Promise<Seen> {
    return summarize((this.#lease = await this.#fetch()));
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
        ...(holder ? held : free(needsHolder(this.#options.lease))),
        renewTime,
        ...(holder !== spec.holderIdentity && transition),
      },
    });
  }

  /** Says whether it was still ours. */
  async #handBack(): Promise<boolean> {
    const { terms } = this.#options;
    const { holder, durationMs } = await this.#read();
    if (holder === terms.me) await this.#write(successor(this.#next.state, now(), terms), durationMs);
    return holder === terms.me;
  }

  async #isTakenBack(): Promise<boolean> {
    const hasMoved = async () => summarize(await this.#fetch()).version !== summarize(this.#lease).version;
    const timeoutMs = Math.min(TAKEN_BACK_MS, summarize(this.#options.lease).durationMs);
    return (await poll(hasMoved, { pauseMs: 100, timeoutMs })) ?? false;
  }

  /** It is free already, so it does no harm if the user may not. */
  async #delete(): Promise<void> {
    const { metadata, spec } = this.#lease;
    if (spec.holderIdentity) return;
    const body = { preconditions: { resourceVersion: metadata.resourceVersion } };
    await this.#options.client.send('DELETE', leasePath(metadata.namespace, metadata.name), {
      ...CALL,
      body,
    });
  }
}
