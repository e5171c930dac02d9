import { once } from 'node:events';
import { shellQuoted } from '../../src/base/logger.js';
import { CLI, start, type StartOptions } from './processes.js';
import { needProgram } from './programs.js';

/** Copies between its own stdio and a pseudo-terminal. When its stdin ends, the terminal hangs up. */
const WINDOW = `
import os, pty, select, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], ['bash', '--norc', '--noprofile', '-i'])
try:
    while ready := select.select([0, terminal], [], [], 120)[0]:
        data = os.read(ready[0], 65536)
        if not data:
            break
        os.write(terminal if ready[0] == 0 else 1, data)
except OSError:
    pass
`;

/** A terminal window with an interactive bash, in which `$kdevproxy` is the built command. */
export function openWindow(context: Mocha.Context, { cwd, env }: StartOptions = {}) {
  const { child, waitFor, seen } = start(
    needProgram(context, 'python3'),
    ['-c', WINDOW, needProgram(context, 'bash')],
    { cwd, env: { kdevproxy: CLI, HISTFILE: '/dev/null', TERM: 'dumb', ...env } },
  );
  const press = (keys: string) => child.stdin.write(keys);
  return {
    waitFor,
    seen,
    press,
    /** Once the command has ended, the window shows `status=N`. */
    run: (args: string) => press(`"$kdevproxy" ${args}; echo status=$?\n`),
    /** Under a shell that outlives the window, and puts the status in the file `status`. */
    runOutliving(args: string) {
      const script = `trap : HUP; "$kdevproxy" ${args}; echo $? > status.tmp; mv status.tmp status`;
      press(`sh -c ${shellQuoted(script)}\n`);
    },
    async close() {
      child.stdin.end();
      await once(child, 'exit');
    },
  };
}
