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
