import type { CleanupStack } from '../base/cleanup.js';
import { KdevproxyError } from '../base/errors.js';
import { ignore } from '../base/ignore.js';
import type { ProcessExit } from '../base/processes/child.js';
import { checkWaitOptions, poll, type WaitOptions } from '../base/waiting.js';
import type { Call } from '../kube/call.js';
import type { PreparedProxy } from './open.js';

const DEFAULT_TIMEOUT_MS = 120_000;
/** An operator that has listed and has not gone on to watch after this long is one that polls. */
const POLLER_AFTER_MS = 5000;

/** Gives the wait for the latest launch to be at work: it watches, and its webhooks answer. */
export function followReadiness(
  { shared, seat }: PreparedProxy,
  exits: readonly ProcessExit[],
  cleanup: CleanupStack,
) {
  const { history } = shared.calls;
  let latest = { isWatching: false, listedAt: Infinity, earlierExits: 0 };

  function followLaunch(): void {
    latest = { isWatching: false, listedAt: Infinity, earlierExits: exits.length };
    const launch = latest;
    function isLastNeeded({ verb, status, resource }: Call): boolean {
      if (status >= 300 || resource === 'leases') return launch !== latest;
      if (verb === 'list') launch.listedAt = Math.min(launch.listedAt, performance.now());
      launch.isWatching = verb === 'watch';
      return launch.isWatching || launch !== latest;
    }
    history.next(isLastNeeded).catch(ignore);
  }
  // The proxy may outlive this operator.
  seat.run.events.on('started', followLaunch);
  cleanup.defer(() => seat.run.events.off('started', followLaunch));

  const isAtWork = () => latest.isWatching || performance.now() - latest.listedAt > POLLER_AFTER_MS;

  return async (options: WaitOptions = {}): Promise<void> => {
    const { signal, timeoutMs = DEFAULT_TIMEOUT_MS } = checkWaitOptions(options);
    const { earlierExits } = latest;
    const hasDied = () => exits.length > earlierExits;
    const isOver = async () => hasDied() || (isAtWork() && (await shared.webhooksAnswer()));
    const isInTime = await poll(isOver, { pauseMs: 10, maxPauseMs: 50, timeoutMs, signal });
    if (hasDied()) throw new KdevproxyError('COMMAND_FAILED', 'the operator ended before it was ready');
    if (isInTime) return;
    const missing = isAtWork() ? "the operator's webhooks did not answer" : 'the operator watched nothing';
    throw history.failedWait(`${missing} within ${timeoutMs / 1000} s`, {});
  };
}
