import { spawnSync } from 'node:child_process';
import { ignore } from '../base/ignore.js';
import type { Invocation } from './command.js';

const CTRL_C = '\x03';

interface Actions {
  readonly restart: () => void;
  readonly quit: () => void;
  readonly interrupt: () => void;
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
export function listenForKeys({ settings, terminal }: Invocation, actions: Actions): () => void {
  if (!terminal.canPrompt || !isInForeground()) return ignore;
  const stopListening = terminal.listen((key) => {
    if (key === 'r') actions.restart();
    else if (key === 'q') actions.quit();
    else if (key === CTRL_C) actions.interrupt();
  });
  settings.logger.info('press r to restart, q to quit');
  return stopListening;
}
