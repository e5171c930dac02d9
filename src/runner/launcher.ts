import type { LaunchCause } from '../base/launch-cause.js';
import type { Logger } from '../base/logger.js';
import type { Command, Environment } from '../base/processes/programs.js';
import type { Watchdog } from '../base/processes/watchdog.js';
import type { Builder } from './builder.js';

/** A child that is ready to be started. */
export interface Prepared {
  readonly command: Command;
  readonly env: Environment;
}

/** What the edit loop needs of the proxy that its children run behind. */
export interface Launcher {
  readonly logger: Logger;
  readonly watchdog: Watchdog;
  readonly graceMs: number;
  readonly builder: Builder;
  /** Shows a restart or a build on the live page. */
  readonly mark: (text: string) => void;
  /** Builds, and lets the features prepare the launch. */
  prepare(cause: LaunchCause): Promise<Prepared>;
  /** Makes `prepare` give up, now and from now on. */
  readonly cancel: () => void;
  /** A child is dead, and the next waits for this. */
  readonly afterExit: () => Promise<void>;
}
