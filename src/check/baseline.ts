import type { Run, StepEnd } from './run.js';
import { compare, type CountMismatch, type Mismatch } from './state/compare.js';
import { type IgnoredField, isIgnored } from './state/ignored.js';
import { addressKey } from './state/life.js';
import { Names } from './state/names.js';
import { Noise } from './state/noise.js';
import { type View, viewOf } from './state/view.js';

export interface Verdict {
  readonly mismatches: readonly Mismatch[];
  /** No wait can mend it: the operator has deleted something, or made it again. */
  readonly isFinal: boolean;
  /** Less has been created or deleted than in a clean run, so more may be coming. */
  readonly isEarly: boolean;
}

type Lifecycle = CountMismatch & { readonly type: 'created' | 'deleted' };

const isLifecycle = (mismatch: Mismatch): mismatch is Lifecycle =>
  mismatch.type === 'created' || mismatch.type === 'deleted';

/** What the clean runs agree on. Steps count from 1. */
export class Baseline {
  readonly runs: readonly Run[];
  readonly names: Names;
  readonly #ignored: readonly IgnoredField[];
  readonly #noise = new Noise();
  /** By step, and then by run. */
  readonly #views: View[][];

  constructor(runs: readonly Run[], ignored: readonly IgnoredField[]) {
    this.runs = runs;
    this.#ignored = ignored;
    this.names = new Names(
      runs.map(({ lives }) =>
        lives.filter(({ versions, end, atStart }) => end ?? atStart ?? versions.at(-1)!.step > 0),
      ),
    );
    this.#views = runs[0]!.steps.map((_, index) =>
      runs.map(({ steps }) => viewOf(steps[index]!.moment, this.names)),
    );
    for (const [first, ...others] of this.#views)
      for (const other of others) this.#noise.learn(compare(first!, other));
  }

  /** Objects that some clean runs have and others lack. Nothing can stand in for those. */
  disagreements(): { step: number; mismatch: Mismatch }[] {
    return this.#views.flatMap(([first, ...others], index) =>
      others
        .flatMap((other) => compare(first!, other))
        .filter(({ type, life }) => type === 'living' && !isIgnored(this.#ignored, life, ''))
        .map((mismatch) => ({ step: index + 1, mismatch })),
    );
  }

  /** The most that any clean run had of a step's measure. */
  longest(step: number, measure: 'commandMs' | 'settleMs' | 'pauseMs'): number {
    return Math.max(...this.runs.map(({ steps }) => steps[step - 1]![measure]));
  }

  judge(step: number, { moment, ownObjects }: Pick<StepEnd, 'moment' | 'ownObjects'>): Verdict {
    const views = this.#views[step - 1]!;
    const odd = compare(views[0]!, viewOf(moment, this.names)).filter((mismatch) => {
      if (mismatch.type === 'field')
        return !isIgnored(this.#ignored, mismatch.life, mismatch.path) && !this.#noise.covers(mismatch);
      const { life, key, type, got } = mismatch;
      const counts = views.map(
        ({ families }) =>
          (type === 'living' ? families.get(key)?.living.length : families.get(key)?.[type]) ?? 0,
      );
      return !isIgnored(this.#ignored, life, '') && (got < Math.min(...counts) || got > Math.max(...counts));
    });
    const state = odd.filter((each) => !isLifecycle(each));
    const surplus = odd.filter(isLifecycle).filter(({ got, expected }) => got > expected);
    // An object that is deleted and made again is one mismatch, as is one that is missing or left over.
    const churn = surplus.filter(
      ({ key, type }) =>
        !state.some((each) => each.key === key && each.type === 'living') &&
        !(type === 'created' && surplus.some((each) => each.key === key && each.type === 'deleted')),
    );
    const own = moment
      .filter(
        ({ life }) => ownObjects.has(addressKey(life)) || ownObjects.has(addressKey({ ...life, name: '' })),
      )
      .map(({ life }) => this.names.keyOf(life));
    // How often Kubernetes replaces a Pod depends on timing, so that counts only beside the operator's own deeds.
    const isFinal = churn.some(({ key }) => own.includes(key));
    return {
      mismatches: [...(isFinal ? churn : []), ...state],
      isFinal,
      isEarly: odd.some((each) => isLifecycle(each) && each.got < each.expected),
    };
  }
}
