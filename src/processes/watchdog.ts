import { spawn } from 'node:child_process';

// `command -p` finds the system's tools whatever PATH holds. A killed program can still finish a
// write while its folder is being removed, hence the second attempt.
const SCRIPT = `
trap '' HUP INT TERM
groups=
while read -r kind value; do
  case $kind in
    groups) groups=$value ;;
    folder) folder=$(printf '%b.' "$value"); set -- "$@" "\${folder%.}" ;;
  esac
done
for group in $groups; do kill -s KILL -- "-$group"; done
command -p rm -rf -- "$@" || { command -p sleep 1; command -p rm -rf -- "$@"; }
`;

export interface Watchdog {
  /** Gives the release. Call it once the group is gone, because the system reuses ids. */
  guardGroup(pid: number): () => void;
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

  const groups = new Set<number>();
  const sendGroups = () => shell.stdin.write(`groups ${[...groups].join(' ')}\n`);
  return {
    guardGroup(pid) {
      // To kill(2), the groups 0 and 1 mean our own group and every process.
      if (!Number.isInteger(pid) || pid < 2) throw new RangeError(`${pid} is not a child's process group`);
      groups.add(pid);
      sendGroups();
      return () => {
        if (groups.delete(pid)) sendGroups();
      };
    },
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
