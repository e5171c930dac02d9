import { once } from 'node:events';
import { constants, openSync } from 'node:fs';
import { type Channel, SYSTEM_PATH } from '../base/processes/pipes.js';
import type { Watchdog } from '../base/processes/watchdog.js';

const SCRIPT_START_MS = 5000;
/** `script` as util-linux and as BSD have it. BSD's refuses a socket as its input, hence `cat`. */
const SCRIPT =
  process.platform === 'linux' ? 'exec script -qc "$0" /dev/null' : 'cat | script -q /dev/null sh -c "$0"';

/** Node cannot make a terminal, so `script` makes one and runs nothing in it. It ends with its output, or with us. */
export async function openTerminal(
  { rows, columns }: NodeJS.WriteStream,
  watchdog: Watchdog,
): Promise<Channel> {
  const holder = `stty -opost -echo rows ${rows} cols ${columns}; tty; exec cat`;
  const { child, release } = watchdog.spawn('/bin/sh', ['-c', SCRIPT, holder], {
    env: { PATH: SYSTEM_PATH, SHELL: '/bin/sh' },
    cwd: '/',
    detached: true,
    stdio: ['pipe', 'pipe', 'ignore'],
  });
  const output = child.stdout!.once('close', () => child.stdin!.destroy());
  const ended = once(child, 'exit').finally(release);
  try {
    const printed: unknown[] = await Promise.race([
      ended,
      once(output, 'data', { signal: AbortSignal.timeout(SCRIPT_START_MS) }),
    ]);
    const device = /^\/dev\/\S+/.exec(String(printed[0]))?.[0] ?? '';
    return { fd: openSync(device, constants.O_RDWR | constants.O_NOCTTY), output };
  } catch (error) {
    output.destroy();
    throw error;
  }
}
