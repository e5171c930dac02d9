import { type Outcome, PHASES, type ProcessStatus } from './pod-status.js';
import type { Pod } from './pod.js';

const ANNOTATION = 'kdevproxy/simulate';
export const KEPT_PENDING = `the annotation ${ANNOTATION} keeps it pending`;

const isOutcome = (text: string): text is Outcome => Object.hasOwn(PHASES, text);

/** What the Pod's annotation asks for, if it has one. */
export function askedOutcome({ metadata }: Pod, warn: (message: string) => void): Outcome | undefined {
  const asked = metadata.annotations?.[ANNOTATION]?.trim();
  if (!asked) return undefined;
  if (isOutcome(asked)) return asked;
  const known = Object.keys(PHASES).join(', ');
  warn(`a Pod stays pending because ${ANNOTATION} is ${JSON.stringify(asked)}. Give one of ${known}.`);
  return 'pending';
}

/** Someone waits for a Job's Pod to end, and so does Helm for a hook or a test. */
export function usualOutcome({ metadata }: Pod): Outcome {
  const isTask = metadata.ownerReferences?.some(({ kind }) => kind === 'Job');
  return isTask || metadata.annotations?.['helm.sh/hook'] ? 'succeed' : 'ready';
}

/** How far a Pod's processes have brought it, if it has any but sidecars. `ready` leaves readiness to their probes. */
export function realOutcome(
  { spec, status }: Pod,
  processes: ReadonlyMap<string, ProcessStatus>,
): Outcome | undefined {
  const main = spec.containers.flatMap(({ name }) => processes.get(name) ?? []);
  if (main.length === 0) return undefined;
  const exits = main.map(({ state }) => state.terminated?.exitCode);
  if (!exits.includes(undefined)) return exits.some(Boolean) ? 'fail' : 'succeed';
  const hasYetToStart = main.some(({ state, lastState }) => state.waiting && !lastState.terminated);
  return hasYetToStart && status.phase === 'Pending' ? 'pending' : 'ready';
}
