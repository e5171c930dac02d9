let turn: Promise<void> | undefined;

/**
 * Resolves once the event loop has read every socket that is ready. Calls that arrive together then take
 * each step together, which is cheaper, and a lone call waits microseconds.
 */
export function endOfTurn(): Promise<void> {
  return (turn ??= new Promise((resolve) =>
    setImmediate(() => {
      turn = undefined;
      resolve();
    }),
  ));
}
