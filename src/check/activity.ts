import { poll } from '../base/waiting.js';
import { ISO_TIME } from './state/fields.js';
import { type IgnoredField, isIgnored, restlessField } from './state/ignored.js';
import type { Life } from './state/life.js';
import type { Change, World } from './state/world.js';
import type { Calls } from './tap.js';

const TICK_MS = 20;
/** Time in which we ourselves could not run is no quiet. */
const MAX_TICK_MS = 60;
/** In a clean run, a field that changes more often in one step is taken for a heartbeat. */
const MAX_CHANGES = 6;
const HEARTBEAT_AFTER_MS = 900;
/** A time that lies further ahead is an expiry, and no plan to try again. */
export const MAX_PLAN_MS = 130_000;

export interface Sources {
  readonly world: World;
  readonly calls: Calls;
  readonly ignored: readonly IgnoredField[];
  readonly isRestarting: () => boolean;
  readonly isOver: () => boolean;
  readonly findsHeartbeats: boolean;
  readonly signal: AbortSignal;
}

/** The next time that one of these objects names, if it is near. kopf notes there when it will try again. */
export function plannedTime(lives: readonly Life[]): number | undefined {
  const texts = lives.map(({ versions }) => JSON.stringify(versions.at(-1)!.object));
  const times = (texts.join().match(ISO_TIME) ?? []).map((time) =>
    Date.parse(/(?:Z|[+-]\d\d:?\d\d)$/.test(time) ? time : `${time}Z`),
  );
  const near = times.filter((time) => time > Date.now() && time < Date.now() + MAX_PLAN_MS);
  return near.length > 0 ? Math.min(...near) : undefined;
}

/** Tells when one step's work is done: when nothing that is compared changes, and the operator only repeats itself. */
export class Activity {
  readonly #sources: Sources;
  readonly #first: number;
  #read: number;
  readonly #counts = new Map<string, number>();
  readonly #heartbeats = new Map<string, { at: number; field: IgnoredField }>();
  /** The latest change that counts. */
  latest: Change | undefined;

  constructor(sources: Sources) {
    this.#sources = sources;
    this.#first = this.#read = sources.world.changes.length;
    sources.calls.forgetRepetitions();
  }

  /** Waits until `isEnough` says so of the quiet so far. Gives false if `limitMs` has passed and changes go on. */
  async untilQuiet(isEnough: (quietMs: number) => boolean, limitMs: () => number): Promise<boolean> {
    const { calls, isRestarting, isOver, signal } = this.#sources;
    let [quietMs, spentMs, previous] = [0, 0, performance.now()];
    const tick = () => {
      const passedMs = Math.min(-previous + (previous = performance.now()), MAX_TICK_MS);
      const [hasChanged, hasCalled] = [this.#takeChanges(), calls.takeNews()];
      if (!isRestarting()) spentMs += passedMs;
      const isLate = spentMs > limitMs();
      if (hasChanged && isLate) return 'restless';
      quietMs = hasChanged || (hasCalled && !isLate) || isRestarting() ? 0 : quietMs + passedMs;
      return (isOver() || (quietMs > 0 && isEnough(quietMs))) && 'quiet';
    };
    return (await poll(tick, { pauseMs: TICK_MS, signal })) === 'quiet';
  }

  /** Fields that changed again and again, and went on when all else had ended. */
  heartbeats(): IgnoredField[] {
    const since = (this.latest?.at ?? 0) + HEARTBEAT_AFTER_MS;
    return [...this.#heartbeats.values()].filter(({ at }) => at > since).map(({ field }) => field);
  }

  changedSince(since: number): IgnoredField[] {
    const late = this.#sources.world.changes.filter(({ at }) => at > since);
    return late.flatMap(({ life, paths }) => paths.filter(Boolean).map((path) => restlessField(life, path)));
  }

  /** From `since` on: how long it took until the last change, and the longest pause before a change. */
  timing(since: number): { settleMs: number; pauseMs: number } {
    const { world, ignored } = this.#sources;
    const times = world.changes
      .slice(this.#first)
      .filter(({ at, life, paths }) => at > since && paths.some((path) => !isIgnored(ignored, life, path)))
      .map(({ at }) => at);
    const pauseMs = times.reduce(
      (longest, at, index) => Math.max(longest, at - (times[index - 1] ?? since)),
      0,
    );
    return { settleMs: (times.at(-1) ?? since) - since, pauseMs };
  }

  #takeChanges(): boolean {
    const { world, calls } = this.#sources;
    const counted = world.changes
      .slice(this.#read)
      .filter((change) => change.paths.filter((path) => this.#isWork(change, path)).length > 0);
    this.#read = world.changes.length;
    if (counted.length === 0) return false;
    this.latest = counted.at(-1);
    calls.forgetRepetitions();
    return true;
  }

  #isWork({ life, at }: Change, path: string): boolean {
    if (isIgnored(this.#sources.ignored, life, path)) return false;
    if (!this.#sources.findsHeartbeats || !path) return true;
    const key = `${life.uid} ${path}`;
    const count = (this.#counts.get(key) ?? 0) + 1;
    this.#counts.set(key, count);
    if (count > MAX_CHANGES) this.#heartbeats.set(key, { at, field: restlessField(life, path) });
    return count <= MAX_CHANGES;
  }
}
