import { setMaxListeners } from 'node:events';
import { abortedError } from './errors.js';

/** Calls `listener` when the signal is aborted, or at once if it is. Gives the way to stop listening. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener();
  else signal?.addEventListener('abort', listener);
  return () => signal?.removeEventListener('abort', listener);
}

/** Lets `signal` end a start, but not close what has started. */
export function abortableStart<T>(
  signal: AbortSignal | undefined,
  start: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const starting = new AbortController();
  const unlink = onAbort(signal, () => starting.abort(signal?.reason));
  return start(starting.signal).finally(unlink);
}

/** For `catch`: once the signal has aborted, that is the cause of whatever fails. */
export const blameAbort =
  (signal: AbortSignal | undefined) =>
  (error: unknown): never => {
    throw signal?.aborted ? abortedError(signal) : error;
  };

/** Stops waiting for `work`, which goes on, when the signal aborts. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    work.then(resolve, reject).finally(onAbort(signal, () => reject(abortedError(signal))));
  });
}

/** For a signal that each call listens to. Past ten listeners, Node would print a warning. */
export function abortForMany(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}
