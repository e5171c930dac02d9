import { spawn } from 'node:child_process';

// `command -p` finds the system's tools whatever PATH holds. A killed program can still finish a
// write while its folder is being removed, hence the second attempt.
const SCRIPT = `
trap '' HUP INT TERM
targets=
while read -r kind value; do
  case $kind in
    targets) targets=$value ;;
    folder) folder=$(printf '%b.' "$value"); set -- "$@" "\${folder%.}" ;;
  esac
done
for target in $targets; do kill -s KILL -- "$target"; done
command -p rm -rf -- "$@" || { command -p sleep 1; command -p rm -rf -- "$@"; }
`;

export interface Watchdog {
  /** Gives the release. Call it once the group is gone, because the system reuses ids. */
  guardGroup(pid: number): () => void;
  /** The same for a process that has no group of its own. */
  guardProcess(pid: number): () => void;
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
  const shell = spawn('/bin/sh', ['-c', SCRIPT, 'kdevproxy-watchdog'], {
    cwd: '/',
    env: {},
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const ended = new Promise((resolve) => shell.on('exit', resolve).on('error', resolve));
  shell.stdin.on('error', () => {});
  shell.unref();

  // As kill(2) takes them: a group is negative.
  const targets = new Set<number>();
  const sendTargets = () => shell.stdin.write(`targets ${[...targets].join(' ')}\n`);
  function guard(pid: number, target: number): () => void {
    // To kill(2), 0 and -1 mean our own group and every process.
    if (!Number.isInteger(pid) || pid < 2) throw new RangeError(`${pid} is not the id of a child`);
    targets.add(target);
    sendTargets();
    return () => {
      if (targets.delete(target)) sendTargets();
    };
  }
  return {
    guardGroup: (pid) => guard(pid, -pid),
    guardProcess: (pid) => guard(pid, pid),
    guardFolder(path) {
      shell.stdin.write(`folder ${escapeBytes(path)}\n`);
    },
    async close() {
      shell.ref();
      shell.stdin.end();
      await ended;
    },
  };
}
