import { randomBytes } from 'node:crypto';
import { hostname, userInfo } from 'node:os';
import { isRunning } from '../../processes/programs.js';

const NAME = /^kdevproxy_(.*@(.*))_(\d+)_\w+$/;

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run as a user who has no name.
    return `uid-${process.getuid?.()}`;
  }
}

/** What we write as a Lease's holder. */
export const newStandInName = () =>
  `kdevproxy_${userName()}@${hostname()}_${process.pid}_${randomBytes(4).toString('hex')}`;

/** A Pod's name may begin as ours does, but has no `@`. */
export const isStandIn = (holder: string) => holder.startsWith('kdevproxy') && holder.includes('@');

export function describeStandIn(holder: string): string {
  const [, who, , pid] = NAME.exec(holder) ?? [];
  return who ? `${who} (pid ${pid})` : holder;
}

/** Only of a run on this machine can we know. */
export function hasCrashed(holder: string): boolean {
  const [, , machine, pid] = NAME.exec(holder) ?? [];
  return machine === hostname() && !isRunning(Number(pid));
}
