import { KdevproxyError } from '../../../base/errors.js';
import type { Cluster } from '../../../cluster/cluster.js';
import { describeStandIn } from '../../../pod/stand-in-name.js';
import type { Seen } from './machine.js';

export const RUN_BESIDE = 'or add --dry-run or --read-only to run beside the deployed copy';

export function placeTaken(deployment: string, { holder, durationMs }: Seen): KdevproxyError {
  return new KdevproxyError(
    'PLACE_TAKEN',
    `${describeStandIn(holder)} is standing in for ${deployment} already`,
    { hint: `Ask them to stop, ${RUN_BESIDE}. If that run has died, try again in ${durationMs / 1000} s.` },
  );
}

export function checkGuards({ whyBlocked }: Cluster, method: string, path: string, deployment: string): void {
  const blocked = whyBlocked(method, path);
  if (blocked) throw new KdevproxyError('GUARD_REFUSED', `cannot stand in for ${deployment}: ${blocked}`);
}
