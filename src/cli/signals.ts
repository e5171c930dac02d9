import { once } from 'node:events';
import { closeSync } from 'node:fs';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import { GroupSignals } from '../base/processes/group-signals.js';

export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** npm and npx pass on a Ctrl-C that the terminal has sent us too. */
const ECHO_MS = 300;

export const statusForSignal = (name: NodeJS.Signals): number => 128 + constants.signals[name];

/** Whether a signal that comes during a stop asks for haste. A closing window sends SIGHUP several times. */
export const hurries = (name: NodeJS.Signals): boolean => name !== 'SIGHUP';

/** Aborts at the first stop signal, with the exit status as its reason. A second Ctrl-C exits at once. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  let firstAt: number | undefined;
  for (const name of STOP_SIGNALS) {
    process.on(name, () => {
      firstAt ??= performance.now();
      if (hurries(name) && performance.now() - firstAt > ECHO_MS) process.exit(statusForSignal(name));
      stop.abort(statusForSignal(name));
    });
  }
  return stop.signal;
}

export async function untilAborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort');
}

/** At exit Node restores the terminal's modes, and aborts if it has hung up. It passes over closed files. */
export function surviveHangUp(): void {
  const terminals = [0, 1, 2].filter((fd) => isatty(fd));
  process.on('exit', () => {
    for (const fd of terminals) if (!isatty(fd)) closeSync(fd);
  });
}

/** Calls `listener` once for each signal that someone sent. */
export function onSignals(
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

/** Runs what has a child, with a way to tell a signal to us from one to our whole group. */
export async function withGroupSignals(work: (signals: GroupSignals) => Promise<number>): Promise<number> {
  const signals = new GroupSignals();
  try {
    return await work(signals);
  } finally {
    await signals.close();
  }
}
