// A worker thread that notices when the main thread waits for a child which in turn waits for one of its servers.
import { spawn, spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parentPort } from 'node:worker_threads';
import { ignore } from '../ignore.js';
import { findSockets } from '../sockets.js';
import { poll } from '../waiting.js';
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

function startRefuser({ descriptor, tls }: Guarded, child: number): void {
  const refuser = spawn(process.execPath, [REFUSER], {
    env: {},
    stdio: ['pipe', 'ignore', 'ignore', descriptor],
  });
  refusers.add(refuser.on('error', ignore).on('exit', () => refusers.delete(refuser.pid)).pid);
  refuser.stdin?.on('error', ignore).end(JSON.stringify({ child, tls }));
}

async function look(): Promise<void> {
  if (servers.size === 0) return;
  if (askedAt === undefined) {
    askedAt = performance.now();
    answered.clear();
    // oxlint-disable-next-line unicorn/require-post-message-target-origin -- that is for windows
    parentPort?.postMessage('awake?');
    return;
  }
  const blockedMs = performance.now() - askedAt;
  const family = blockedMs < BLOCKED_AFTER_MS ? [] : awaitedProcesses(blockedMs);
  if (family.length === 0) return;
  const calls = await findSockets(({ toPort }) => servers.has(toPort), family);
  const waiting = calls.filter(({ ends }) => !answered.has(ends));
  for (const { ends } of waiting) answered.add(ends);
  for (const [port, server] of servers)
    if (waiting.some(({ toPort }) => toPort === port)) startRefuser(server, family[0]!);
}

parentPort?.on('message', (message: ToWatcher) => {
  if (message === 'awake') askedAt = undefined;
  else if (message.guarded) servers.set(message.port, message.guarded);
  else servers.delete(message.port);
});
await poll(look, { pauseMs: ASK_EVERY_MS });
