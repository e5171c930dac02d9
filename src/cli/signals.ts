import { once } from 'node:events';
import { constants } from 'node:os';

export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export const statusForSignal = (name: NodeJS.Signals): number => 128 + constants.signals[name];

/** Aborts at the first stop signal, with the exit status as its reason. A second one exits at once. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  for (const name of STOP_SIGNALS) {
    process.on(name, () => {
      if (stop.signal.aborted) process.exit(statusForSignal(name));
      stop.abort(statusForSignal(name));
    });
  }
  return stop.signal;
}

export async function untilAborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort');
}
