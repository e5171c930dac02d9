import type { Logger } from '../base/logger.js';
import type { ProcessExit } from '../base/processes/child.js';
import type { Call, CallMatch } from '../kube/call.js';
import type { Plan } from './plan.js';

/** Also inside a shell script that is passed as one argument. */
const ELECTS_LEADER = /(^|\s)--?(enable-)?leader-elect(ion)?(=(true|1))?(\s|$)/;
const NAMES_NAMESPACE = /-leader-elect\S*-namespace/;

/**
 * controller-runtime reads its Lease's namespace from a file that only a pod has, and exits without it.
 * Gives a listener for the operator's exits, which points to the way out once.
 */
export function leaseHint(
  plan: Plan,
  argv: readonly string[],
  calls: (match: CallMatch) => Call[],
  logger: Logger,
) {
  const line = argv.join(' ');
  let isDue = (plan.electsLeader || ELECTS_LEADER.test(line)) && !NAMES_NAMESPACE.test(line);
  return ({ code }: ProcessExit): void => {
    if (!isDue || !code) return;
    isDue = false;
    if (calls({ resource: 'leases' }).length > 0) return;
    logger.warn(
      'the operator elects a leader, but ended before it asked for its Lease. If it found no leader election namespace, add --in-pod or --deployment NAME, which give it one as its pod would, or turn leader election off.',
    );
  };
}
