import { Recent } from '../../base/recent.js';
import type { WriteDiff } from '../../kube/change.js';
import { describeObject, isLease } from '../../kube/request-info.js';
import { objectKey, type Observation, writesObject } from './observation.js';

const WINDOW_MS = 30_000;

/** The writes from the first count to the second are compared, to find the fields that change. */
const SUSPECT_WRITES = 40;
const LOOP_WRITES = 50;
const CONFLICTS = 10;
const THROTTLED_CALLS = 5;

const MAX_OBJECTS = 10_000;
const NAMED_FIELDS = 5;

/** Older libraries elect a leader through this annotation of a ConfigMap or an Endpoints object. */
const LEADER_ANNOTATION = 'metadata.annotations["control-plane.alpha.kubernetes.io/leader"]';

/** `name` is that of the object concerned, if there is one. */
type Warn = (text: string, name: string) => void;

interface Burst {
  /** Of the events within the window. */
  times: number[];
  samples: Promise<WriteDiff>[];
  reported: boolean;
}

/** The fields that changed, most often first. Those that did so once count only if none did more often. */
function changingFields(diffs: readonly WriteDiff[]): string[] | undefined {
  const compared = diffs.flatMap((each) => ('changes' in each && each.previousId ? [each.changes] : []));
  if (compared.length === 0) return undefined;
  const counts = new Map<string, number>();
  for (const { path } of compared.flat()) counts.set(path, (counts.get(path) ?? 0) + 1);
  const ranked = [...counts].toSorted(([, a], [, b]) => b - a);
  const repeated = ranked.filter(([, count]) => count > 1);
  return (repeated.length > 0 ? repeated : ranked).map(([path]) => path);
}

function diagnosis(fields: readonly string[] | undefined, { call, failed }: Observation): string {
  if (!fields) {
    if (failed) return `They fail (${call.status || 'no answer'}), so wait longer between attempts.`;
    return call.verb === 'create' || call.verb === 'delete'
      ? 'It is created and deleted over and over.'
      : 'It could not be read back to see which fields change.';
  }
  if (fields.length === 0) return 'No field changes, so compare before you write.';
  const more = fields.length > NAMED_FIELDS ? ` and ${fields.length - NAMED_FIELDS} more` : '';
  return `Fields that keep changing: ${fields.slice(0, NAMED_FIELDS).join(', ')}${more}`;
}

const subject = ({ call, info }: Observation) =>
  `${describeObject({ ...info, subresource: '' })} in ${call.context}`;

function pace({ times }: Burst, noun: string): string {
  const seconds = Math.max(1, Math.round((times.at(-1)! - times[0]!) / 1000));
  return `${times.length} ${noun} in ${seconds} s`;
}

/** Warns, once each, of write loops and repeated conflicts on an object, and of a cluster that throttles. */
export class Warnings {
  readonly #warn: Warn;
  readonly #now: () => number;
  readonly #bursts = new Recent<string, Burst>(MAX_OBJECTS);
  readonly #pending = new Set<Promise<void>>();

  constructor(warn: Warn, now = () => performance.now()) {
    this.#warn = warn;
    this.#now = now;
  }

  /** `diffOf` may cost a call to the cluster, so it is used only once a loop is suspected. */
  add(seen: Observation, diffOf: () => Promise<WriteDiff>): void {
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

  /** Nothing once the burst has been reported. */
  #count(key: string): Burst | undefined {
    const now = this.#now();
    const burst = this.#bursts.get(key) ?? { times: [], samples: [], reported: false };
    this.#bursts.set(key, burst);
    if (burst.reported) return undefined;
    burst.times = [...burst.times.filter((time) => now - time <= WINDOW_MS), now];
    return burst;
  }

  #throttled({ call }: Observation): void {
    const burst = this.#count(`throttled\n${call.context}`);
    if (!burst || burst.times.length < THROTTLED_CALLS) return;
    burst.reported = true;
    this.#warn(
      `${call.context} is throttling calls: ${pace(burst, 'answers of 429')}. Make fewer calls, for example by reading from a cache.`,
      '',
    );
  }

  #conflicted(seen: Observation): void {
    const burst = this.#count(`conflicted\n${objectKey(seen.call)}`);
    if (!burst || burst.times.length < CONFLICTS) return;
    burst.reported = true;
    const advice =
      seen.call.verb === 'create'
        ? 'It exists already, so look for it before you create it.'
        : 'Another writer is changing it, or the operator writes from a stale copy.';
    this.#warn(
      `repeated conflicts on ${subject(seen)}: ${pace(burst, 'writes refused')}. ${advice}`,
      seen.call.name,
    );
  }

  #wrote(seen: Observation, diffOf: () => Promise<WriteDiff>): void {
    const burst = this.#count(`wrote\n${objectKey(seen.call)}`);
    if (!burst) return;
    if (burst.times.length < SUSPECT_WRITES) burst.samples = [];
    else if (!seen.failed && burst.samples.length <= LOOP_WRITES - SUSPECT_WRITES)
      burst.samples.push(diffOf());
    if (burst.times.length < LOOP_WRITES) return;

    burst.reported = true;
    const warning = Promise.all(burst.samples.splice(0)).then((diffs) => {
      this.#pending.delete(warning);
      const fields = changingFields(diffs);
      if (fields?.length === 1 && fields[0] === LEADER_ANNOTATION) return;
      this.#warn(
        `write loop on ${subject(seen)}: ${pace(burst, 'writes')}. ${diagnosis(fields, seen)}`,
        seen.call.name,
      );
    });
    this.#pending.add(warning);
  }
}
