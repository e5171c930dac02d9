import { createHash, randomBytes } from 'node:crypto';
import { readFileSync, readlinkSync, statSync } from 'node:fs';
import { homedir, hostname } from 'node:os';
import { attempt } from '../base/attempt.js';
import { isRunning, userName } from '../base/processes/programs.js';

const NAME = /^kdevproxy_(.*@.*)_(\d+)_(\w+)$/;

const randomPart = () => randomBytes(4).toString('hex');

/** The same wherever a process id means the same. A hostname is not enough: many machines are called `ubuntu`. */
function machineMark(): string {
  const signs = attempt(() =>
    process.platform === 'linux'
      ? [readFileSync('/proc/sys/kernel/random/boot_id', 'utf8'), readlinkSync('/proc/self/ns/pid')]
      : [hostname(), statSync(homedir()).birthtimeMs],
  );
  return signs ? createHash('sha256').update(signs.join()).digest('hex').slice(0, 8) : randomPart();
}

/** What we write as a Lease's holder. */
export const newStandInName = () =>
  `kdevproxy_${userName()}@${hostname()}_${process.pid}_${machineMark()}${randomPart()}`;

/** A Pod's name may begin as ours does, but has no `@`. */
export const isStandIn = (holder: string) => holder.startsWith('kdevproxy') && holder.includes('@');

export function describeStandIn(holder: string): string {
  const [, who, pid] = NAME.exec(holder) ?? [];
  return who ? `${who} (pid ${pid})` : holder;
}

/** Only of a run on this machine can we know. */
export function hasCrashed(holder: string): boolean {
  const [, , pid, tail = ''] = NAME.exec(holder) ?? [];
  return tail.startsWith(machineMark()) && !isRunning(Number(pid));
}
