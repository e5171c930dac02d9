let turn: Promise<void> | undefined;

/**
 * Resolves once the event loop has read every socket that is ready. Calls that arrive together then take
 * each step together, with no system call in between to cool the processor's caches. Under load that nearly
 * doubles the throughput, and a lone call waits microseconds.
 */
export function endOfTurn(): Promise<void> {
  return (turn ??= new Promise((resolve) =>
    setImmediate(() => {
      turn = undefined;
      resolve();
    }),
  ));
}
