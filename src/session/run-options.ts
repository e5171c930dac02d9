import type { ProjectOptions } from '../project/options.js';
import type { WatchOptions } from '../runner/watcher/options.js';
import type { ProxyOptions } from './api.js';
import type { OpenProxy } from './open.js';
import type { CommandExtras } from './proxy.js';

export interface RunOptions extends ProxyOptions, WatchOptions, ProjectOptions {}

/** What only the command passes. @internal */
export interface RunHooks extends CommandExtras {
  /** It joins the sandbox of another `run`, whose webhooks it must not take over unasked. */
  readonly isGuest?: boolean;
  /** Asks the user which of several, and gives its index. */
  readonly choose?: ((question: string, choices: readonly string[]) => Promise<number>) | undefined;
  /** Called when the proxy serves, before any child starts. */
  readonly onReady?: (opened: OpenProxy) => void;
}
