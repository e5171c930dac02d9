import { CleanupStack } from '../base/cleanup.js';
import { ignore } from '../base/ignore.js';
import type { GroupSignals } from '../base/processes/group-signals.js';
import { launch } from '../session/launch.js';
import type { OpenProxy } from '../session/open.js';
import { planOperator } from '../session/operator.js';
import type { RunningOperator } from '../session/running-operator.js';
import { hooksFor, offerUntilClosed, programOptions, withChecks } from './child-hooks.js';
import type { Invocation } from './command.js';
import type { Joined } from './join.js';
import { listenForKeys } from './keys.js';
import { confirmCurrentContext, rememberClusters } from './last-cluster.js';
import { takeFirstPlace } from './running-sandbox.js';
import { hurries, onSignals, statusForSignal, STOP_SIGNALS } from './signals.js';

/** After a second Ctrl-C, what takes longer than this is left to the watchdog. */
const HURRIED_CLOSE_MS = 1000;

/** The edit loop, with its keys and its two-step stop. */
export async function runRestarting(
  invocation: Invocation,
  signals: GroupSignals,
  { sharedSandbox, isGuest = false }: Omit<Joined, 'settings'>,
): Promise<number> {
  const { settings, operator: path, rest } = invocation;
  const stopping = new AbortController();
  let operator: RunningOperator | undefined;
  let hurriedStatus: number | undefined;
  /** `earlyStatus` is for a stop that comes before the operator's first start. */
  function stop(name: NodeJS.Signals, earlyStatus = statusForSignal(name)): void {
    if (!stopping.signal.aborted) {
      settings.logger.info('stopping; a second Ctrl-C stops at once');
      return stopping.abort(earlyStatus);
    }
    if (!hurries(name)) return;
    hurriedStatus = statusForSignal(name);
    operator?.kill().catch(ignore);
    setTimeout(() => process.exit(hurriedStatus), operator ? HURRIED_CLOSE_MS : 0).unref();
  }
  onSignals(STOP_SIGNALS, signals, (name) => stop(name));

  const options = {
    ...settings,
    signal: stopping.signal,
    keepCalls: 0,
    ...programOptions(invocation),
  };
  return CleanupStack.during(async (cleanup) => {
    function restart(reason: string): void {
      if (!stopping.signal.aborted) settings.logger.info(`restarting, ${reason}`);
      // A failed build has been logged.
      launching.then((running) => running.restart()).catch(ignore);
    }
    const keys = {
      restart: () => restart('as you asked'),
      quit: () => stop('SIGINT', 0),
      interrupt: () => stop('SIGINT'),
    };
    await confirmCurrentContext(invocation, stopping.signal);
    const onReady = (opened: OpenProxy) => {
      cleanup.defer(listenForKeys(invocation, keys));
      offerUntilClosed(opened.sandbox?.kubeconfigPath, invocation, cleanup);
      if (sharedSandbox && !isGuest) {
        const taken = takeFirstPlace(sharedSandbox, opened.proxy.kubeconfigPath);
        cleanup.defer(async () => (await taken)());
      }
      void rememberClusters(opened, invocation);
    };
    const hooks = {
      ...hooksFor(invocation, stopping.signal, onReady, restart),
      sharedSandbox,
      isGuest,
    };
    const launching = planOperator(path ?? (rest.length > 0 ? rest : undefined), options, hooks).then(
      async (planned) => (await launch({ ...planned, awaitsGoodBuild: true })).operator,
    );
    operator = await launching;
    const status = await operator.done;
    return hurriedStatus ?? withChecks(status, operator.proxy);
  });
}
