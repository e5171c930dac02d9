import { spawnSync } from 'node:child_process';
import { isatty } from 'node:tty';
import { explain, KdevproxyError } from '../base/errors.js';
import { GroupSignals } from '../processes/group-signals.js';
import { NotExecutableError } from '../processes/programs.js';
import type { Proxy } from '../proxy/api.js';
import type { RunningCommand } from '../runner/command.js';
import type { RunningOperator } from '../runner/operator.js';
import type { RunHooks } from '../runner/session.js';
import type { Invocation } from './command.js';
import { HeldLog } from './held-log.js';
import { readyJson, tellOfAddresses } from './ready-line.js';
import { statusForSignal, STOP_SIGNALS } from './signals.js';

const CTRL_C = '\x03';
const NOT_EXECUTABLE = 126;
/** After a second Ctrl-C, what takes longer than this is left to the watchdog. */
const HURRIED_CLOSE_MS = 1000;

function hooksFor(invocation: Invocation): RunHooks {
  const { configEnv, own, terminal } = invocation;
  const onReady: RunHooks['onReady'] = (opened) => {
    tellOfAddresses(opened, invocation);
    if (own.json) process.stdout.write(`${readyJson(opened.proxy)}\n`);
  };
  return { terminal, configEnv, onReady };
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
  const { launchCommand } = await import('../runner/command.js');
  const starting = new AbortController();
  let command: RunningCommand | undefined;
  onSignals([...STOP_SIGNALS, 'SIGQUIT'], signals, (name, groupHasIt) => {
    if (command) {
      if (!groupHasIt) command.kill(name);
    } else if (starting.signal.aborted) process.exit(statusForSignal(name));
    else starting.abort(statusForSignal(name));
  });
  const logger = new HeldLog(settings.logger);
  function beforeStart(): void {
    terminal.hold();
    if (isatty(process.stderr.fd)) logger.share();
  }
  const hooks = { ...hooksFor(invocation), beforeStart };
  try {
    command = await launchCommand(
      rest,
      { ...settings, logger, signal: starting.signal, keepCalls: 0 },
      hooks,
    );
    return withChecks(await command.done, command.proxy);
  } finally {
    logger.close();
  }
}

/** A background job that touches the terminal is suspended. */
function isInForeground(): boolean {
  const { stdout } = spawnSync('ps', ['-o', 'pgid=', '-o', 'tpgid=', '-p', String(process.pid)], {
    encoding: 'utf8',
  });
  const [ours, foreground] = (stdout ?? '').trim().split(/\s+/);
  return ours === foreground;
}

function listenForKeys({ settings, terminal }: Invocation, operator: RunningOperator, stop: () => void) {
  if (!terminal.canPrompt || !isInForeground()) return undefined;
  const stopListening = terminal.listen((key) => {
    // A failed build has been logged.
    if (key === 'r') operator.restart().catch(() => {});
    else if (key === 'q' || key === CTRL_C) stop();
  });
  settings.logger.info('press r to restart, q to quit');
  return stopListening;
}

async function runRestarting(invocation: Invocation, signals: GroupSignals): Promise<number> {
  const { settings, operator: path, rest } = invocation;
  const { launchOperator } = await import('../runner/operator.js');
  const stopping = new AbortController();
  let operator: RunningOperator | undefined;
  let hurriedStatus: number | undefined;
  function stop(name: NodeJS.Signals): void {
    if (!stopping.signal.aborted) {
      settings.logger.info('stopping; a second Ctrl-C stops at once');
      return stopping.abort(statusForSignal(name));
    }
    hurriedStatus = statusForSignal(name);
    operator?.kill().catch(() => {});
    setTimeout(() => process.exit(hurriedStatus), operator ? HURRIED_CLOSE_MS : 0).unref();
  }
  onSignals(STOP_SIGNALS, signals, stop);

  const options = {
    ...settings,
    signal: stopping.signal,
    keepCalls: 0,
    args: path === undefined ? [] : rest,
  };
  operator = await launchOperator(path ?? rest, options, hooksFor(invocation));
  const stopListening = listenForKeys(invocation, operator, () => stop('SIGINT'));
  const status = await operator.done.finally(stopListening);
  return hurriedStatus ?? withChecks(status, operator.proxy);
}

/** `watch` in the file is meant for the project's operator, and must not make `run -- kubectl` repeat. */
function hasWatchFlag({ settings }: Invocation): boolean {
  const flags = process.argv.slice(0, process.argv.indexOf('--'));
  return typeof settings.watch !== 'boolean' && flags.some((flag) => /^--watch(=|$)/.test(flag));
}

export default async function run(invocation: Invocation): Promise<number> {
  const { operator, rest, settings } = invocation;
  if (!operator && (operator === '' || rest.length === 0)) {
    throw new KdevproxyError('INVALID_OPTION', 'run needs an operator or a command', {
      hint: 'Try `kdevproxy run ./operator`, or `kdevproxy run -- kubectl get ns`.',
    });
  }
  const signals = new GroupSignals();
  try {
    return await (operator || hasWatchFlag(invocation) ? runRestarting : runOnce)(invocation, signals);
  } catch (error) {
    if (!(error instanceof NotExecutableError)) throw error;
    settings.logger.error(explain(error), { code: error.code });
    return NOT_EXECUTABLE;
  } finally {
    await signals.close();
  }
}
