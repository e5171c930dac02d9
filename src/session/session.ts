import { abortableStart } from '../base/abort.js';
import type { CleanupStack } from '../base/cleanup.js';
import type { LaunchCause } from '../base/launch-cause.js';
import { onceEach } from '../base/logger.js';
import type { Noticeboard } from '../features/feature.js';
import type { ProjectOptions } from '../project/options.js';
import { Builder } from '../runner/builder.js';
import { foreignKubeconfig } from '../runner/environment/environment.js';
import type { Launcher, Prepared } from '../runner/launcher.js';
import type { Plan } from '../runner/plan.js';
import type { WatchOptions } from '../runner/watcher/options.js';
import type { ProxyOptions } from './api.js';
import { type Circumstances, type OpenProxy, openProxy } from './open.js';
import type { CommandExtras } from './proxy.js';

const DEFAULT_GRACE_SECONDS = 10;

export interface RunOptions extends ProxyOptions, WatchOptions, ProjectOptions {}

/** What only the command passes. */
export interface RunHooks extends CommandExtras {
  /** Called when the proxy serves, before any build or child. */
  readonly onReady?: (opened: OpenProxy) => void;
}

/** All that stays up while children come and go. */
export interface Session extends Launcher, Pick<OpenProxy, 'proxy' | 'launches'> {
  readonly board: Noticeboard;
}

interface SessionRequest extends Pick<
  Circumstances,
  'child' | 'isWholeCommand' | 'readEntries' | 'workedOut'
> {
  readonly plan: Plan;
  readonly args: readonly string[];
  readonly options: RunOptions;
  readonly hooks: RunHooks;
}

export async function openSession(request: SessionRequest, cleanup: CleanupStack): Promise<Session> {
  const { plan, options, hooks } = request;
  const { build, grace = DEFAULT_GRACE_SECONDS } = options;
  const hasGenerator = Boolean(build || plan.generatesManifests);
  // The signal ends the proxy's start, but not the proxy: a child that is stopping still needs it.
  const opened = await abortableStart(options.signal, (signal) =>
    openProxy({ ...options, signal }, { ...request, terminal: hooks.terminal, hasGenerator }),
  );
  const { proxy, launches } = opened;
  const { logger, workspace, board } = opened.run;
  cleanup.use(proxy);
  const watchdog = workspace.watchdog();
  hooks.onReady?.(opened);

  const graceMs = grace * 1000;
  const mark = (text: string) => board.mark?.(text);
  const builder = new Builder({
    plan,
    build,
    folder: workspace.folder('bin'),
    graceMs,
    watchdog,
    logger,
    mark,
  });
  const cancelled = new AbortController();
  const warn = onceEach(logger);

  async function prepare(cause: LaunchCause): Promise<Prepared> {
    const built = await builder.build(await launches.buildEnvironment(), cause);
    const { wrapper, args, env } = await launches.prepare(request.args, { cause, signal: cancelled.signal });
    const argv = [...wrapper, built.program, ...built.args, ...args];
    const foreign = foreignKubeconfig([...built.args, ...args], proxy.kubeconfigPath);
    if (foreign) {
      warn(
        `the arguments name another kubeconfig, ${foreign}: calls made with it do not go through the proxy. Leave it out, or pass "$KUBECONFIG" through sh -c.`,
      );
    }
    return { command: { ...built, program: argv[0]!, args: argv.slice(1) }, env };
  }

  function cancel(): void {
    cancelled.abort();
    builder.cancel();
  }

  return {
    proxy,
    launches,
    board,
    mark,
    logger,
    watchdog,
    graceMs,
    builder,
    prepare,
    cancel,
    afterExit: launches.afterExit,
  };
}
