// Tells which trials went wrong for one reason.
import type { Run } from './run.js';
import type { Symptom } from './symptoms.js';
import { PATTERN_OF, type Trial } from './trial.js';

/** A trial that went wrong once. */
export interface Suspect {
  readonly trial: Trial;
  readonly run: Run;
}

export const isAmong = (
  some: readonly Symptom[],
  all: readonly Symptom[],
  by: 'signature' | 'shape' = 'signature',
) => some.every((symptom) => all.some((each) => each[by] === symptom[by]));

interface Case extends Suspect {
  readonly symptoms: readonly Symptom[];
}

/** Whether one bug seems to be behind both: the harm is part of the same, or the same call did it to another object. */
export function explains(known: Case, { trial, run, symptoms }: Case): boolean {
  // Each old version leads the operator down a path of its own.
  const kinship = ({ mishap, version, target }: Trial) =>
    `${PATTERN_OF[mishap]} ${version && `${target.resource} ${version}`}`;
  const callOf = ({ mishap, target }: Trial) =>
    `${mishap} ${target.verb} ${target.resource} ${target.subresource}`;
  if (kinship(known.trial) !== kinship(trial) || !known.run.isRightAfterRestart !== !run.isRightAfterRestart)
    return false;
  return isAmong(symptoms, known.symptoms, callOf(known.trial) === callOf(trial) ? 'shape' : 'signature');
}

/** Work that is never resumed shows after a crash, and as well after an error at about the same place. */
const echoesCrash = (known: Case, { trial, run, symptoms }: Case) =>
  known.trial.mishap === 'crash' &&
  PATTERN_OF[trial.mishap] === 'error' &&
  !run.isRightAfterRestart &&
  isAmong(symptoms, known.symptoms);

/** The first case of each cause, with the trials of the others. Those with the most symptoms must come first. */
export function byCause<Each extends Case & { readonly alike: readonly Trial[] }>(
  cases: readonly Each[],
): Each[] {
  const causes: (Each & { alike: Trial[] })[] = [];
  for (const each of cases) {
    const cause = causes.find((known) => explains(known, each));
    if (cause) cause.alike.push(each.trial, ...each.alike);
    else causes.push({ ...each, alike: [...each.alike] });
  }
  return causes.filter((each) => {
    const crash = causes.find((known) => echoesCrash(known, each));
    crash?.alike.push(each.trial, ...each.alike);
    return !crash;
  });
}
