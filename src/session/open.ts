import { EventEmitter } from 'node:events';
import { blameAbort } from '../base/abort.js';
import { CleanupStack } from '../base/cleanup.js';
import { abortedError } from '../base/errors.js';
import { silentLogger } from '../base/logger.js';
import { Workspace } from '../base/processes/workspace.js';
import type { Terminal } from '../base/terminal.js';
import type { Run } from '../features/feature.js';
import {
  type Additions,
  type AttachedCluster,
  prepareShared,
  type SharedFeatures,
} from '../features/shared.js';
import { userEnvironment } from '../runner/environment/entries.js';
import type { OpenSandbox } from '../sandbox/open.js';
import type { Proxy, ProxyOptions } from './api.js';
import { chooseRemotes, connectAll } from './choose.js';
import { publicProxy } from './facade.js';
import { type Occupant, prepareSeat, type OpenSeat, type Seat, type ServedCluster } from './seat.js';
import { checkClusters, warnAboutClusters } from './start-checks.js';

/** What a start knows beside the user's options. */
export interface Circumstances extends Partial<Pick<Run, 'hasGenerator' | 'workedOut'>>, Additions {
  /** Only the command has one. */
  readonly terminal?: Terminal | undefined;
  /** The folder of the settings file. */
  readonly home?: string | undefined;
  /** The kubeconfig of a sandbox that runs already, and outlives the proxy. */
  readonly sharedSandbox?: string | undefined;
}

export interface OpenProxy {
  readonly proxy: Proxy;
  readonly clusters: readonly ServedCluster[];
  /** The sandbox that this proxy started, and will stop. */
  readonly sandbox: OpenSandbox | undefined;
  readonly attached: readonly AttachedCluster[];
  readonly run: Run;
  readonly networking: SharedFeatures['networking'];
}

/** A proxy whose options and files are checked. */
export interface PreparedProxy {
  readonly options: ProxyOptions;
  readonly shared: SharedFeatures;
  /** The first one, which has the `port` and the `writeKubeconfig` of the options. */
  readonly seat: Seat;
  /**
   * Connects and listens, once. The options' signal gives that up. Closing is up to the caller, also after a failure:
   * a build that runs meanwhile must be stopped first.
   */
  open(): Promise<OpenProxy>;
  close(): Promise<void>;
}

/** The part of a `Run` that each seat has for itself. */
export function occupiedBy({ child, isWholeCommand, readEntries }: Occupant, cleanup: CleanupStack) {
  return {
    child,
    isWholeCommand: isWholeCommand ?? child === 'command',
    cleanup,
    workspace: cleanup.use(new Workspace()),
    userEnvironment: () => userEnvironment(readEntries),
    userEntries: readEntries,
  };
}

/** A Deployment that the user did not name must not move a test's objects to its namespace. */
function inOwnNamespaces({ served, serving }: OpenSeat, attached: readonly AttachedCluster[]): OpenSeat {
  const own = served.map((each, index) => ({ ...each, namespace: attached[index]!.cluster.namespace }));
  return { served: own, serving };
}

async function start(
  { options, shared, seat }: PreparedProxy,
  { terminal, sharedSandbox, home }: Circumstances,
): Promise<OpenProxy> {
  const { cleanup, workedOut } = seat.run;
  const choice = await chooseRemotes(
    { ...options, terminal, workedOut, sharedSandbox, podsFolder: home },
    cleanup,
  );
  const accesses = await connectAll(choice, cleanup);
  await checkClusters(accesses, choice.contexts, options);
  const attached = await shared.attach(accesses);

  // At the end the listeners close first, so that the reports have every call.
  const [listeners, reports] = [new CleanupStack(), new CleanupStack()];
  const opened = await seat
    .open(attached, listeners, choice.sandbox?.kubeconfigPath ?? sharedSandbox)
    .finally(() => {
      cleanup.use(reports);
      cleanup.use(listeners);
    });
  for (const hooks of shared.hooks) await hooks.onServing?.(opened.serving);
  for (const hooks of shared.hooks.toReversed()) reports.defer(() => hooks.finish?.());
  if (options.waitForCluster === false) cleanup.defer(warnAboutClusters(accesses, options));
  return {
    proxy: publicProxy(options.deployment ? opened : inOwnNamespaces(opened, attached), seat, shared),
    clusters: opened.served,
    sandbox: choice.sandbox,
    attached,
    run: seat.run,
    networking: shared.networking,
  };
}

/** Finds what can be wrong on this machine, before a sandbox starts or a login prompts. */
export function prepareProxy(
  options: ProxyOptions,
  occupant: Occupant,
  circumstances: Circumstances = {},
): Promise<PreparedProxy> {
  const { logger = silentLogger, signal, sandbox: isSandbox = false } = options;
  const { hasGenerator = false, workedOut = new Set(), sharedSandbox, terminal } = circumstances;
  const cleanup = new CleanupStack();
  async function abortable<T>(step: () => Promise<T>): Promise<T> {
    if (signal?.aborted) throw abortedError(signal);
    const result = await step().catch(blameAbort(signal));
    if (signal?.aborted) throw abortedError(signal);
    return result;
  }

  async function prepare(): Promise<PreparedProxy> {
    const run: Run = {
      ...occupiedBy(occupant, cleanup),
      hasGenerator,
      isSandbox,
      isSandboxShared: sharedSandbox !== undefined,
      sharesThread: !terminal,
      workedOut,
      logger,
      signal,
      events: new EventEmitter(),
    };
    const shared = await prepareShared(options, run, circumstances);
    let opening: Promise<OpenProxy> | undefined;
    const prepared: PreparedProxy = {
      options,
      shared,
      seat: await prepareSeat(options, run, shared, occupant),
      open: () => (opening ??= abortable(() => start(prepared, circumstances))),
      close: () => cleanup.close(),
    };
    return prepared;
  }

  return CleanupStack.guard(() => abortable(prepare), cleanup);
}
