import { collectionKey } from '../state/life.js';
import type { Trial } from '../trial.js';
import type { Stage, Strike } from './strike.js';
import { Valve } from './valve.js';

/** A command that waits for the operator must not be held up for long. */
const MAX_HOLDS = 3;

/** Holds back one kind's events until the operator has done what it does without them. */
export function strikeLag({ step: first, target }: Trial, stage: Stage): Strike {
  let timer: NodeJS.Timeout | undefined;
  let [isCommandRunning, isHolding, holds] = [false, false, 0];

  function limitHold(): void {
    if (!isCommandRunning || !isHolding) return;
    timer ??= setTimeout(() => {
      [timer, isHolding] = [undefined, false];
      valve.open();
      // All that has piled up passes first.
      if (++holds < MAX_HOLDS) setImmediate(() => isCommandRunning && valve.close());
    }, stage.holdMs);
  }
  const valve = new Valve(() => {
    isHolding = true;
    stage.onStruck();
    limitHold();
  });
  function close(): void {
    clearTimeout(timer);
    isHolding = false;
    valve.open();
  }

  return {
    close,
    isUnderWay: () => isHolding,
    async intercept({ request, target: asked, next }) {
      const response = await next(request);
      const isLate = asked.verb === 'watch' && collectionKey(asked) === collectionKey(target);
      return isLate ? valve.fit(response) : response;
    },
    async around(step, command) {
      if (step !== first && !isHolding) return command();
      valve.close();
      isCommandRunning = true;
      limitHold();
      const outcome = await command();
      isCommandRunning = false;
      clearTimeout(timer);
      timer = undefined;
      const isAsUsual = await stage.letItAct();
      // Events that the operator has not missed so far may be the ones that the next step builds on.
      if (!isAsUsual || step !== first || step === stage.lastStep || !isHolding) close();
      return outcome;
    },
  };
}
