import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { promisify } from 'node:util';
import { attempt } from '../../base/attempt.js';
import { isRunning } from '../../base/processes/programs.js';
import type { ApiRequest } from '../../kube/handler.js';

const LSOF_TIMEOUT_MS = 2000;

function socketName(fromPort: number, toPort: number): string | undefined {
  const ending = (port: number) => `:${port.toString(16).toUpperCase().padStart(4, '0')}`;
  const row = ['tcp', 'tcp6']
    .flatMap((table) => attempt(() => readFileSync(`/proc/net/${table}`, 'latin1').split('\n')) ?? [])
    .map((line) => line.trim().split(/\s+/))
    .find(([, local, remote]) => local?.endsWith(ending(fromPort)) && remote?.endsWith(ending(toPort)));
  return row && `socket:[${row[9]}]`;
}

/** Processes and their files come and go while we look, and other users' are closed to us. */
function onLinux(fromPort: number, toPort: number, likely: readonly number[]): number | undefined {
  const socket = socketName(fromPort, toPort);
  if (!socket) return undefined;
  const hasIt = (pid: number) =>
    attempt(() => readdirSync(`/proc/${pid}/fd`))?.some(
      (descriptor) => attempt(() => readlinkSync(`/proc/${pid}/fd/${descriptor}`)) === socket,
    );
  return likely.find(hasIt) ?? readdirSync('/proc').map(Number).filter(Boolean).findLast(hasIt);
}

/** For systems without `/proc`. lsof prints `pPID` for each process, and then `nFROM->TO` for its sockets. */
export async function askLsof(fromPort: number, toPort: number): Promise<number | undefined> {
  const args = ['-nP', '-Fpn', `-iTCP:${fromPort}`];
  const { stdout } = await promisify(execFile)('lsof', args, { timeout: LSOF_TIMEOUT_MS }).catch(() => ({
    stdout: '',
  }));
  const callersEnd = new RegExp(`^n.*:${fromPort}->.*:${toPort}$`, 'm');
  const owner = stdout.split(/^p/m).find((entry) => callersEnd.test(entry));
  return owner === undefined ? undefined : Number.parseInt(owner, 10);
}

/** The process at the other end of a connection, if it is on this machine and we may see it. */
export async function processBehind(
  { remotePort, localPort }: NonNullable<ApiRequest['socket']>,
  likely: readonly number[],
): Promise<number | undefined> {
  if (!remotePort || !localPort) return undefined;
  return process.platform === 'linux'
    ? onLinux(remotePort, localPort, likely)
    : askLsof(remotePort, localPort);
}

/** One that is paused has not gone. One that has exited has, even if its parent has yet to collect it. */
export function hasGone(pid: number): boolean {
  return (
    !isRunning(pid) ||
    /^State:\s+Z[^]*^Threads:\s+1$/m.test(attempt(() => readFileSync(`/proc/${pid}/status`, 'latin1')) ?? '')
  );
}
