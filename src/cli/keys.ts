import { spawnSync } from 'node:child_process';
import type { Invocation } from './command.js';

const CTRL_C = '\x03';

interface Actions {
  readonly restart: () => void;
  readonly quit: () => void;
}

/** A background job that touches the terminal is suspended. */
function isInForeground(): boolean {
  const { stdout } = spawnSync('ps', ['-o', 'pgid=', '-o', 'tpgid=', '-p', String(process.pid)], {
    encoding: 'utf8',
  });
  const [ours, foreground] = (stdout ?? '').trim().split(/\s+/);
  return ours === foreground;
}

/** Gives the way to stop listening. */
export function listenForKeys({ settings, terminal }: Invocation, { restart, quit }: Actions): () => void {
  if (!terminal.canPrompt || !isInForeground()) return () => {};
  const stopListening = terminal.listen((key) => {
    if (key === 'r') restart();
    else if (key === 'q' || key === CTRL_C) quit();
  });
  settings.logger.info('press r to restart, q to quit');
  return stopListening;
}
