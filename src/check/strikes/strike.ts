import type { IgnoredField } from '../state/ignored.js';
import type { Names } from '../state/names.js';
import type { World } from '../state/world.js';
import type { Interceptor } from '../tap.js';

/** What a strike may use of the run that it is in. */
export interface Stage {
  readonly world: World;
  readonly lastStep: number;
  readonly names: Names;
  readonly ignored: readonly IgnoredField[];
  /** How long the operator gets to act on what it wrongly believes. */
  readonly holdMs: number;
  /** Tells the run that the mishap has happened. */
  readonly onStruck: () => void;
  readonly hasStruck: () => boolean;
  /** Kills the operator, and resolves when the next is at work or has died. */
  readonly crash: () => Promise<void>;
  /** Gives the operator `holdMs` of quiet, and says whether the clusters then are as in a clean run. */
  readonly letItAct: () => Promise<boolean>;
  /** Waits for the step to end as in a clean run. */
  readonly settle: () => Promise<unknown>;
}

/** One trial's doing. It may only do what a real cluster can do to this client. */
export interface Strike {
  readonly intercept: Interceptor;
  /** Gets the step's command, and runs it. The clusters settle afterwards. */
  around?<Outcome>(step: number, command: () => Promise<Outcome>): Promise<Outcome>;
  /** It goes on into the next step, so there is nothing to judge yet. */
  isUnderWay?(): boolean;
  close?(): void;
}
