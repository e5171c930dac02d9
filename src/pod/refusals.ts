import { KdevproxyError } from '../base/errors.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Seen } from '../features/stand-in/machine.js';
import { describeStandIn } from '../features/stand-in/stand-in-name.js';

export const hasStatus = (error: unknown, status: number): error is KdevproxyError =>
  error instanceof KdevproxyError && error.status === status;

/** For `catch`: says what the server's 403 keeps us from, and the way on. */
export function ifForbidden(doing: string, hint: string) {
  return (cause: unknown): never => {
    if (!hasStatus(cause, 403)) throw cause;
    throw new KdevproxyError('API_ERROR', `you may not ${doing}: ${cause.message}`, {
      hint,
      status: 403,
      cause,
    });
  };
}

export const RUN_BESIDE = 'or add --dry-run or --read-only to run beside the deployed copy';

export function placeTaken(deployment: string, { holder, durationMs }: Seen): KdevproxyError {
  return new KdevproxyError(
    'PLACE_TAKEN',
    `${describeStandIn(holder)} is standing in for the Deployment ${deployment} already`,
    { hint: `Ask them to stop, ${RUN_BESIDE}. If that run has died, try again in ${durationMs / 1000} s.` },
  );
}

export function checkGuards({ whyBlocked }: Cluster, method: string, path: string, deployment: string): void {
  const blocked = whyBlocked(method, path);
  if (blocked) throw new KdevproxyError('GUARD_REFUSED', `cannot stand in for ${deployment}: ${blocked}`);
}
