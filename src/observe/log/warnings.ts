import { LRUCache } from 'lru-cache';
import { objectKey } from '../../kube/call.js';
import type { WriteDiff } from '../../kube/change.js';
import { describeObject, isLease } from '../../kube/request-info.js';
import { type Observation, writesObject } from '../calls/observation.js';
import type { Effort } from '../diffs/changes.js';
import { changingFields, diagnosis } from './loop-diagnosis.js';

const WINDOW_MS = 30_000;

/** The writes from the first count to the second are compared, to find the fields that change. */
const SUSPECT_WRITES = 40;
const LOOP_WRITES = 50;
const CONFLICTS = 10;
const THROTTLED_CALLS = 5;

/** Trouble is past when, for this long, it has come at under a third of the pace that is warned of. */
const CALM_MS = 10_000;
const REVIEW_MS = 1000;

const MAX_OBJECTS = 10_000;

/** Older libraries elect a leader through this annotation of a ConfigMap or an Endpoints object. */
const LEADER_ANNOTATION = 'metadata.annotations["control-plane.alpha.kubernetes.io/leader"]';

/** `about` is a call to the object concerned, if there is one. Gives the way to say that the trouble is past. */
export type Warn = (text: string, about?: Observation) => (text?: string) => void;

type DiffOf = (effort: Effort) => Promise<WriteDiff>;

interface Burst {
  readonly limit: number;
  /** Of the events within the window, since the limit was last reached. */
  times: number[];
  /** Of the very last events. */
  readonly latest: number[];
  samples: Promise<WriteDiff>[];
  sampledAt: number;
  /** The fields that warnings have named since it began. */
  readonly named: Set<string>;
}

const subject = ({ call, info }: Observation) =>
  `${describeObject({ ...info, subresource: '' })} in ${call.context}`;

function pace(times: readonly number[], noun: string): string {
  const seconds = Math.max(1, Math.round((times.at(-1)! - times[0]!) / 1000));
  return `${times.length} ${noun} in ${seconds} s`;
}

/** Warns of write loops and repeated conflicts on an object, and of a cluster that throttles, and says when they end. */
export class Warnings {
  readonly #warn: Warn;
  readonly #now: () => number;
  readonly #bursts = new LRUCache<string, Burst>({ maxSize: MAX_OBJECTS, sizeCalculation: () => 1 });
  readonly #standing = new Map<Burst, { readonly retract: ReturnType<Warn>; readonly ending: string }>();
  readonly #pending = new Set<Promise<void>>();
  #timer: NodeJS.Timeout | undefined;

  constructor(warn: Warn, now = () => performance.now()) {
    this.#warn = warn;
    this.#now = now;
  }

  /** `diffOf` may cost a call to the cluster, so it is used only once a loop is suspected. */
  add(seen: Observation, diffOf: DiffOf): void {
    const { call, info } = seen;
    // An eviction gets 429 from a disruption budget.
    if (call.status === 429 && call.subresource !== 'eviction') return this.#throttled(seen);
    if (!call.name || !writesObject(info) || isLease(info)) return;
    if (call.status === 409) this.#conflicted(seen);
    this.#wrote(seen, diffOf);
  }

  /** Resolves when the warnings that wait for an object to be read back are out. */
  async settled(): Promise<void> {
    await Promise.all(this.#pending);
  }

  /** Retracts the warnings whose cause has stopped. */
  review(): void {
    const now = this.#now();
    for (const [burst, { retract, ending }] of this.#standing) {
      const recent = burst.latest.filter((time) => now - time <= CALM_MS).length;
      if (recent >= (burst.limit * CALM_MS) / WINDOW_MS / 3) continue;
      this.#standing.delete(burst);
      burst.named.clear();
      burst.times = [];
      retract(ending);
    }
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #count(key: string, limit: number): Burst {
    const now = this.#now();
    const burst = this.#bursts.get(key) ?? {
      limit,
      times: [],
      latest: [],
      samples: [],
      sampledAt: -Infinity,
      named: new Set(),
    };
    this.#bursts.set(key, burst);
    burst.times = [...burst.times.filter((time) => now - time <= WINDOW_MS), now].slice(-limit);
    if (burst.latest.push(now) > limit) burst.latest.shift();
    return burst;
  }

  /** It takes the place of an earlier warning about the same burst. */
  #report(burst: Burst, text: string, ending: string, about?: Observation): void {
    this.#standing.get(burst)?.retract();
    this.#standing.set(burst, { retract: this.#warn(text, about), ending });
    this.#timer ??= setInterval(() => this.review(), REVIEW_MS).unref();
  }

  #isNews(burst: Burst): boolean {
    return burst.times.length >= burst.limit && !this.#standing.has(burst);
  }

  #throttled({ call: { context } }: Observation): void {
    const burst = this.#count(`throttled ${context}`, THROTTLED_CALLS);
    if (!this.#isNews(burst)) return;
    this.#report(
      burst,
      `${context} is throttling calls: ${pace(burst.times, 'answers of 429')}. Make fewer calls, for example by reading from a cache.`,
      `${context} has stopped throttling calls`,
    );
  }

  #conflicted(seen: Observation): void {
    const burst = this.#count(`conflicted ${objectKey(seen.call)}`, CONFLICTS);
    if (!this.#isNews(burst)) return;
    const advice =
      seen.call.verb === 'create'
        ? 'It exists already, so look for it before you create it.'
        : 'Another writer is changing it, or the operator writes from a stale copy.';
    const text = `repeated conflicts on ${subject(seen)}: ${pace(burst.times, 'writes refused')}. ${advice}`;
    this.#report(burst, text, `the conflicts on ${subject(seen)} have stopped`, seen);
  }

  /** A loop that goes on is looked at again and again, since a fix may only have moved it to another field. */
  #wrote(seen: Observation, diffOf: DiffOf): void {
    const burst = this.#count(`wrote ${objectKey(seen.call)}`, LOOP_WRITES);
    const mayRead = this.#now() - burst.sampledAt >= CALM_MS;
    if (burst.times.length < SUSPECT_WRITES) burst.samples = [];
    else if (!seen.failed && burst.samples.length <= LOOP_WRITES - SUSPECT_WRITES)
      burst.samples.push(diffOf(mayRead ? 'result' : 'none'));
    if (burst.times.length < LOOP_WRITES) return;

    if (mayRead) burst.sampledAt = this.#now();
    const heading = `write loop on ${subject(seen)}: ${pace(burst.times.splice(0), 'writes')}`;
    const warning = Promise.all(burst.samples.splice(0)).then((diffs) => {
      this.#pending.delete(warning);
      const fields = changingFields(diffs);
      const isElection = fields?.length === 1 && fields[0] === LEADER_ANNOTATION;
      const hasNewField = fields?.some((field) => !burst.named.has(field));
      if (isElection || (this.#standing.has(burst) && !hasNewField) || (!fields && !mayRead)) return;
      for (const field of fields ?? []) burst.named.add(field);
      this.#report(
        burst,
        `${heading}. ${diagnosis(fields, seen)}`,
        `the write loop on ${subject(seen)} has stopped`,
        seen,
      );
    });
    this.#pending.add(warning);
  }
}
