import { qualifiedResource } from '../kube/request-info.js';
import type { Address } from './state/life.js';

export const PATTERNS = ['crash', 'error', 'lag', 'stale'] as const;
export type Pattern = (typeof PATTERNS)[number];

export const PATTERN_OF = {
  crash: 'crash',
  refusal: 'error',
  'lost answer': 'error',
  conflict: 'error',
  lag: 'lag',
  stale: 'stale',
} as const satisfies Record<string, Pattern>;
export type Mishap = keyof typeof PATTERN_OF;

/** What a trial strikes. Random parts of its names are `*`. */
export interface Target extends Address {
  readonly verb: string;
  readonly subresource: string;
}

/** It is named by what it strikes, and never by a call's number, since the order of calls varies. */
export interface Trial {
  readonly id: string;
  readonly mishap: Mishap;
  /** From 1. */
  readonly step: number;
  readonly target: Target;
  /** Which of the step's writes to the target. For `stale`, which of the objects that have had its name. */
  readonly occurrence: number;
  /** For `stale`: which version the operator is shown. */
  readonly version?: string | undefined;
}

export const placeOf = ({ namespace, name }: Pick<Address, 'namespace' | 'name'>): string =>
  [namespace, name].filter(Boolean).join('/');

export const describeCall = (target: Target): string =>
  `${target.verb} ${qualifiedResource({ ...target, group: '' })} ${placeOf(target)}`.trimEnd();

/** What is done to the operator, as a sentence without its full stop. */
export function describeTrial({ mishap, target, occurrence, version }: Trial): string {
  const call = describeCall(target) + (occurrence > 1 ? ` (number ${occurrence} of the step)` : '');
  return {
    crash: `the operator was killed just after its ${call}`,
    refusal: `the operator's ${call} was refused once, with status 500`,
    'lost answer': `the operator's ${call} was carried out, but it was told of a time-out`,
    conflict: `the operator's ${call} met a conflict with another writer`,
    lag: `the events of ${target.resource} reached the operator late`,
    stale: `the operator restarted, and at first saw ${target.resource} ${placeOf(target)} ${version}`,
  }[mishap];
}
