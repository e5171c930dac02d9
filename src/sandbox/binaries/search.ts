import type { Logger } from '../../base/logger.js';
import type { Watchdog } from '../../base/processes/watchdog.js';
import type { RouteOptions } from '../../cluster/routes/options.js';

/** What every source of the programs works with. */
export interface Search extends Pick<RouteOptions, 'ignoreProxyEnv' | 'extraCa'> {
  readonly env: NodeJS.ProcessEnv;
  readonly logger: Logger;
  readonly signal: AbortSignal | undefined;
  readonly watchdog: Watchdog;
}
