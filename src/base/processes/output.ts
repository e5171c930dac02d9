import type { ChildProcess } from 'node:child_process';
import { finished } from 'node:stream/promises';

/** Only a daemon that has left the child's group holds its pipes open for this long after it. */
const DRAIN_MS = 1000;

export type OutputListener = (text: string, stream: 'stdout' | 'stderr') => void;

/**
 * Passes a child's piped output on to ours and to `listener`. Call the result once the child is gone:
 * it resolves when the last words have been heard.
 */
export function tapOutput(child: ChildProcess, listener: OutputListener): () => Promise<void> {
  const pipes = (['stdout', 'stderr'] as const).map((name) =>
    child[name]!.setEncoding('utf8').on('data', (text: string) => {
      process[name].write(text);
      listener(text, name);
    }),
  );
  return async () => {
    const signal = AbortSignal.timeout(DRAIN_MS);
    await Promise.all(pipes.map((pipe) => finished(pipe, { signal }).catch(() => pipe.destroy())));
  };
}
