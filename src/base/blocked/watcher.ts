// A worker thread that notices when the main thread waits for a child which in turn waits for one of its servers.
import { spawn, spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parentPort } from 'node:worker_threads';
import { attempt } from '../attempt.js';
import { ignore } from '../ignore.js';
import type { Guarded, ToWatcher } from './messages.js';

const ASK_EVERY_MS = 250;
const BLOCKED_AFTER_MS = 500;
const REFUSER = fileURLToPath(new URL('refuser.js', import.meta.url));

const servers = new Map<number, Guarded>();
/** Our own children, which the main thread does not wait for. */
const refusers = new Set<number | undefined>();
const answered = new Set<string>();
let askedAt: number | undefined;

/** The process that the main thread waits for, and then all that it has started. */
function awaitedProcesses(blockedMs: number): number[] {
  const listing = spawnSync('ps', ['-A', '-o', 'pid=,ppid=,state=,etime='], { encoding: 'utf8' });
  const all = [...(listing.stdout ?? '').matchAll(/(\d+) +(\d+) +(\S+) +(\S+)/g)].map(
    ([, pid, parent, state, age]) => ({
      pid: Number(pid),
      parent: Number(parent),
      isAsleep: /^[SI]/.test(state!),
      seconds: age!.split(/[-:]/).reduce((sum, part) => sum * 60 + Number(part), 0),
    }),
  );
  // A thread that is merely busy will answer in the end.
  if (!all.find(({ pid }) => pid === process.pid)?.isAsleep) return [];
  const [newest] = all
    .filter(({ pid, parent }) => parent === process.pid && pid !== listing.pid && !refusers.has(pid))
    .toSorted((one, other) => one.seconds - other.seconds || other.pid - one.pid);
  // An older child is not the cause: the thread may stand at a breakpoint.
  if (!newest || newest.seconds > blockedMs / 1000 + 1) return [];
  const family = [newest.pid];
  for (const member of family)
    family.push(...all.filter(({ parent }) => parent === member).map(({ pid }) => pid));
  return family;
}

/** The TCP connections of these processes, each with the port that it calls. */
function connectionsOf(pids: readonly number[]): { name: string; port: number }[] {
  if (process.platform !== 'linux') {
    const { stdout } = spawnSync('/usr/sbin/lsof', ['-bnPw', '-a', '-p', pids.join(), '-iTCP', '-Fn'], {
      encoding: 'utf8',
    });
    return [...(stdout ?? '').matchAll(/^n.*->.*:(\d+)$/gm)].map(([name, port]) => ({
      name,
      port: Number(port),
    }));
  }
  const filesOf = (folder: string) =>
    readdirSync(folder).map((name) => attempt(() => readlinkSync(`${folder}/${name}`)));
  const open = new Set(pids.flatMap((pid) => attempt(() => filesOf(`/proc/${pid}/fd`)) ?? []));
  const table = ['tcp', 'tcp6']
    .map((name) => attempt(() => readFileSync(`/proc/net/${name}`, 'latin1')))
    .join('');
  return [...table.matchAll(/: \S+ \w+:(\w+)(?: +\S+){6} +(\d+)/g)]
    .map(([, port, inode]) => ({ name: `socket:[${inode}]`, port: Number.parseInt(port!, 16) }))
    .filter(({ name }) => open.has(name));
}

function startRefuser({ descriptor, tls }: Guarded, child: number): void {
  const refuser = spawn(process.execPath, [REFUSER], {
    env: {},
    stdio: ['pipe', 'ignore', 'ignore', descriptor],
  });
  refusers.add(refuser.on('error', ignore).on('exit', () => refusers.delete(refuser.pid)).pid);
  refuser.stdin?.on('error', ignore).end(JSON.stringify({ child, tls }));
}

function look(): void {
  if (servers.size === 0) return;
  if (askedAt === undefined) {
    askedAt = performance.now();
    answered.clear();
    // oxlint-disable-next-line unicorn/require-post-message-target-origin -- that is for windows
    return parentPort?.postMessage('awake?');
  }
  const blockedMs = performance.now() - askedAt;
  const family = blockedMs < BLOCKED_AFTER_MS ? [] : awaitedProcesses(blockedMs);
  const waiting = family.length > 0 ? connectionsOf(family).filter(({ name }) => !answered.has(name)) : [];
  for (const { name } of waiting) answered.add(name);
  for (const [port, server] of servers)
    if (waiting.some((each) => each.port === port)) startRefuser(server, family[0]!);
}

parentPort?.on('message', (message: ToWatcher) => {
  if (message === 'awake') askedAt = undefined;
  else if (message.guarded) servers.set(message.port, message.guarded);
  else servers.delete(message.port);
});
setInterval(look, ASK_EVERY_MS);
