import { dirname, resolve } from 'node:path';
import { isatty } from 'node:tty';
import { CleanupStack } from '../base/cleanup.js';
import { explain, invalidOption } from '../base/errors.js';
import { GroupSignals } from '../base/processes/group-signals.js';
import { NotExecutableError } from '../base/processes/programs.js';
import type { Proxy } from '../session/api.js';
import type { RunningCommand } from '../session/command.js';
import type { OpenProxy } from '../session/open.js';
import type { RunHooks, RunOptions } from '../session/run-options.js';
import type { RunningOperator } from '../session/running-operator.js';
import type { Invocation } from './command.js';
import { HeldLog } from './held-log.js';
import { joinAsOperator, joinWhatRuns } from './join.js';
import { listenForKeys } from './keys.js';
import { confirmCurrentContext, rememberClusters } from './last-cluster.js';
import { chooser } from './questions.js';
import { readyJson, tellOfAddresses } from './ready-line.js';
import { offerSandbox } from './running-sandbox.js';
import { mergeSettings } from './settings.js';
import { hurries, statusForSignal, STOP_SIGNALS } from './signals.js';
import { settingsOfCommand, settingsOfOperator } from './unasked-changes.js';

const NOT_EXECUTABLE = 126;
/** After a second Ctrl-C, what takes longer than this is left to the watchdog. */
const HURRIED_CLOSE_MS = 1000;

function hooksFor(invocation: Invocation, afterReady?: RunHooks['onReady']): RunHooks {
  const { configEnv, own, terminal } = invocation;
  const onReady: RunHooks['onReady'] = (opened) => {
    tellOfAddresses(opened, invocation);
    if (own.json) process.stdout.write(`${readyJson(opened.proxy)}\n`);
    afterReady?.(opened);
  };
  return { terminal, configEnv, onReady };
}

function offerUntilClosed(sandbox: string | undefined, invocation: Invocation, cleanup: CleanupStack): void {
  const offered = offerSandbox(sandbox, invocation);
  cleanup.defer(async () => (await offered)());
}

const withChecks = (status: number, proxy: Proxy) => status || (proxy.failedChecks.length > 0 ? 1 : 0);

/** Calls `listener` once for each signal that someone sent. */
function onSignals(
  names: readonly NodeJS.Signals[],
  signals: GroupSignals,
  listener: (name: NodeJS.Signals, groupHasIt: boolean) => void,
): void {
  async function receive(name: NodeJS.Signals): Promise<void> {
    const recipient = await signals.recipientOf(name);
    if (recipient !== 'echo') listener(name, recipient === 'group');
  }
  for (const name of names) process.on(name, () => void receive(name));
}

async function runOnce(invocation: Invocation, signals: GroupSignals): Promise<number> {
  const { settings, rest, terminal } = invocation;
  const { launchCommand } = await import('../session/command.js');
  const starting = new AbortController();
  let command: RunningCommand | undefined;
  onSignals([...STOP_SIGNALS, 'SIGQUIT'], signals, (name, groupHasIt) => {
    if (command) {
      if (!groupHasIt) command.kill(name);
    } else if (starting.signal.aborted && hurries(name)) process.exit(statusForSignal(name));
    else starting.abort(statusForSignal(name));
  });
  const logger = new HeldLog(settings.logger);
  function beforeStart(): void {
    terminal.hold();
    if (isatty(process.stderr.fd)) logger.share();
  }
  return CleanupStack.during(async (cleanup) => {
    cleanup.use(logger);
    const hooks = hooksFor(invocation, ({ sandbox }) => {
      // Scripts may run side by side, and one must not lose its cluster when another ends.
      if (terminal.canPrompt) offerUntilClosed(sandbox?.kubeconfigPath, invocation, cleanup);
    });
    command = await launchCommand(
      rest,
      { ...settings, logger, signal: starting.signal, keepCalls: 0 },
      { ...hooks, beforeStart },
    );
    return withChecks(await command.done, command.proxy);
  });
}

/** The file's arguments and build flags belong to the program that it names, and those after -- replace them. */
function programOptions({ operator: path, rest, settings, flags, project }: Invocation): RunOptions {
  const isCommand = path === undefined && rest.length > 0;
  const isAnother =
    path !== undefined &&
    settings.operator !== undefined &&
    ![settings.operator, project].some((each) => resolve(each) === resolve(path));
  const { args, buildFlags } = isCommand || isAnother ? mergeSettings({}, flags) : settings;
  return { args: path !== undefined && rest.length > 0 ? rest : args, buildFlags };
}

async function runRestarting(
  invocation: Invocation,
  signals: GroupSignals,
  sharedSandbox?: string,
): Promise<number> {
  const { settings, operator: path, rest, config, terminal } = invocation;
  const [{ planOperator }, { launch }] = await Promise.all([
    import('../session/operator.js'),
    import('../session/launch.js'),
  ]);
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
    operator?.kill().catch(() => {});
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
    function restart(): void {
      if (!stopping.signal.aborted) settings.logger.info('restarting, as you asked');
      // A failed build has been logged.
      launching.then((running) => running.restart()).catch(() => {});
    }
    const keys = { restart, quit: () => stop('SIGINT', 0), interrupt: () => stop('SIGINT') };
    await confirmCurrentContext(invocation, stopping.signal);
    const onReady = (opened: OpenProxy) => {
      cleanup.defer(listenForKeys(invocation, keys));
      offerUntilClosed(opened.sandbox?.kubeconfigPath, invocation, cleanup);
      void rememberClusters(opened, invocation);
    };
    const hooks = {
      ...hooksFor(invocation, onReady),
      sharedSandbox,
      isGuest: sharedSandbox !== undefined,
      home: config && dirname(config),
      choose: chooser(terminal, stopping.signal),
    };
    const launching = planOperator(path ?? (rest.length > 0 ? rest : undefined), options, hooks).then(
      (planned) => launch({ ...planned, awaitsGoodBuild: true }),
    );
    operator = await launching;
    const status = await operator.done;
    return hurriedStatus ?? withChecks(status, operator.proxy);
  });
}

/** `watch` in the file is meant for the project's operator, and must not make `run -- kubectl` repeat. */
const hasWatchFlag = ({ flags }: Invocation) => Array.isArray(flags.watch);

const namesOperator = ({ operator, operators }: Invocation['settings']) => Boolean(operator ?? operators);

export default async function run(invocation: Invocation): Promise<number> {
  const { operator, rest, settings } = invocation;
  const isProjectsOperator =
    operator === undefined ? rest.length === 0 && namesOperator(settings) : operator !== '';
  if (!isProjectsOperator && (operator === '' || rest.length === 0)) {
    throw invalidOption(
      'run needs an operator or a command',
      'Try `kdevproxy run ./operator`, or `kdevproxy run -- kubectl get ns`.',
    );
  }
  const signals = new GroupSignals();
  try {
    if (isProjectsOperator) {
      const { sharedSandbox, settings: joined } = await joinAsOperator(invocation);
      const own = await settingsOfOperator({ ...invocation, settings: joined });
      return await runRestarting({ ...invocation, settings: own }, signals, sharedSandbox);
    }
    if (hasWatchFlag(invocation))
      return await runRestarting({ ...invocation, settings: settingsOfCommand(invocation) }, signals);
    const joined = { ...invocation, settings: await joinWhatRuns(invocation) };
    return await runOnce({ ...joined, settings: settingsOfCommand(joined) }, signals);
  } catch (error) {
    if (!(error instanceof NotExecutableError)) throw error;
    settings.logger.error(explain(error), { code: error.code });
    return NOT_EXECUTABLE;
  } finally {
    await signals.close();
  }
}
