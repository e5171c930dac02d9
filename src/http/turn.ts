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

/** Gives a gate that lets `perTurn` calls pass, in order, and then the event loop serve its sockets. */
export function pacer(perTurn: number): () => Promise<void> {
  let open = Promise.resolve();
  let passed = 0;
  return () => {
    if (passed === perTurn) [open, passed] = [open.then(endOfTurn), 0];
    passed++;
    return open;
  };
}
