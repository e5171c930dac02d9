import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { ignore } from '../ignore.js';

const MARK_VARIABLE = 'KDEVPROXY_WATCHDOG_MARK';

// A child runs before we learn its id. If we die just then, the script finds it by a mark in its
// environment, and looks twice because a process has none in the middle of an exec.
// `command -p` finds the system's tools whatever PATH holds. A killed program can still finish a
// write while its folder is being removed, hence the second attempt.
const SCRIPT = `
trap '' HUP INT TERM
targets= mark=
while read -r kind value; do
  case $kind in
    starting) mark=$value ;;
    targets) targets=$value mark= ;;
    folder) folder=$(printf '%b.' "$value"); set -- "$@" "\${folder%.}" ;;
  esac
done
marked() {
  if [ -e /proc/self/environ ]; then command -p grep -lF "$mark" /proc/[0-9]*/environ | command -p cut -d/ -f3
  else command -p ps axeww | while read -r pid rest; do case $rest in *"$mark"*) echo "$pid" ;; esac; done
  fi
}
kill_marked() { for pid in $(marked); do kill -s KILL -- "-$pid" "$pid"; done; }
for target in $targets; do kill -s KILL -- "$target"; done
if [ "$mark" ]; then kill_marked; command -p sleep 1; kill_marked; fi
command -p rm -rf -- "$@" || { command -p sleep 1; command -p rm -rf -- "$@"; }
`;

export interface Guarded {
  readonly child: ChildProcess;
  /** Call it once the process, or its group, is gone, because the system reuses ids. */
  readonly release: () => void;
}

export interface Watchdog {
  /** Starts a process that is guarded from its first instruction: with its group, if it is `detached`. */
  spawn(program: string, args: readonly string[], options: SpawnOptions): Guarded;
  /** `path` is absolute. */
  guardFolder(path: string): void;
  /** Kills and removes whatever is still guarded. */
  close(): Promise<void>;
}

/** Every byte as an escape for `printf %b`, so that any path fits on one line. */
const escapeBytes = (text: string) => [...Buffer.from(text)].map((byte) => `\\0${byte.toString(8)}`).join('');

/**
 * Cleans up after us however we end, SIGKILL included: a detached shell waits for the end of a pipe
 * that only this process holds. It does not keep this process alive.
 */
export function startWatchdog(): Watchdog {
  const shell: ChildProcess = spawn('/bin/sh', ['-c', SCRIPT, 'kdevproxy-watchdog'], {
    cwd: '/',
    env: {},
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const ended = new Promise((resolve) => shell.on('exit', resolve).on('error', resolve));
  // The pipe is missing when the system has no file descriptor left.
  const pipe = shell.stdin?.on('error', ignore);
  shell.unref();

  // As kill(2) takes them: a group is negative.
  const targets = new Set<number>();
  const sendTargets = () => pipe?.write(`targets ${[...targets].join(' ')}\n`);
  return {
    spawn(program, args, options) {
      const mark = randomUUID();
      const env = { ...(options.env ?? process.env), [MARK_VARIABLE]: mark };
      pipe?.write(`starting ${mark}\n`);
      try {
        const child = spawn(program, args, { ...options, env });
        if (child.pid === undefined) return { child, release() {} };
        const target = options.detached ? -child.pid : child.pid;
        targets.add(target);
        const release = () => {
          if (targets.delete(target)) sendTargets();
        };
        return { child, release };
      } finally {
        sendTargets();
      }
    },
    guardFolder(path) {
      pipe?.write(`folder ${escapeBytes(path)}\n`);
    },
    async close() {
      shell.ref();
      pipe?.end();
      await ended;
    },
  };
}
