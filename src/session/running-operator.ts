import type { CleanupStack } from '../base/cleanup.js';
import type { ProcessExit } from '../base/processes/child.js';
import { mayGoUnawaited, type WaitOptions } from '../base/waiting.js';
import type { Driver, Outcome } from '../runner/driver.js';
import type { OutputTail } from '../runner/operator-log.js';
import type { Proxy } from './api.js';

export interface RunningOperator extends AsyncDisposable {
  readonly proxy: Proxy;
  /** The exits that nobody asked for, oldest first. After each the operator is started again. */
  readonly exits: readonly ProcessExit[];
  /** The last million characters of its stdout and stderr, over all its launches. */
  readonly output: string;
  /**
   * Resolves once everything is closed. With `watch: false` that also happens when the operator exits,
   * and then it gives that status. Otherwise it gives 0.
   */
  readonly done: Promise<number>;
  /** Resolves when it watches and its webhooks answer, within 120 s by default. Rejects if it dies first. */
  ready(options?: WaitOptions): Promise<void>;
  /** Builds, and resolves when the new process has started. If the build fails it rejects, and the old one stays. */
  restart(): Promise<void>;
  /** Stops the process within the grace period. The proxy stays up. */
  stop(): Promise<void>;
  /** Starts the last build again, after `stop`. */
  start(): Promise<void>;
  /** Kills the process as an eviction would, and resolves when the next has started. It is not among `exits`. */
  crash(): Promise<void>;
  /** Stops the operator within the grace period, releases its Leases and closes the proxy that it started. */
  close(): Promise<void>;
  /** Like `close`, with no grace period. */
  kill(): Promise<void>;
}

interface Parts extends Pick<RunningOperator, 'proxy' | 'exits' | 'ready'> {
  /** One for each program. */
  readonly drivers: readonly Driver[];
  readonly output: OutputTail | undefined;
  readonly cleanup: CleanupStack;
}

async function allStarted(outcomes: readonly Promise<Outcome>[]): Promise<void> {
  for (const outcome of await Promise.all(outcomes)) if (!outcome.started) throw outcome.error;
}

/** A project's programs as one operator: each action goes to all, and the end of one is the end of all. @internal */
export function runningOperator({ proxy, exits, ready, drivers, output, cleanup }: Parts): RunningOperator {
  const closeAll = () => drivers.forEach((driver) => driver.close());
  // Whoever closes learns of a failure there, and need not also handle this.
  const done = mayGoUnawaited(
    Promise.race(drivers.map(({ finished }) => finished)).then(async (status) => {
      closeAll();
      await cleanup.close();
      return status;
    }),
  );
  async function halt(how: 'stop' | 'kill'): Promise<void> {
    await Promise.all(drivers.map((driver) => driver.halt(how)));
  }
  const start = () => allStarted(drivers.map((driver) => driver.resume()));
  const close = async () => {
    closeAll();
    await done;
  };
  return {
    proxy,
    exits,
    get output() {
      return output?.text ?? '';
    },
    done,
    ready,
    restart: () => allStarted(drivers.map((driver) => driver.change())),
    stop: () => halt('stop'),
    start,
    crash: () => halt('kill').then(start),
    close,
    kill() {
      for (const driver of drivers) driver.kill();
      return close();
    },
    [Symbol.asyncDispose]: close,
  };
}
