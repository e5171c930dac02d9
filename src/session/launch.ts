import { blameAbort, onAbort } from '../base/abort.js';
import { CleanupStack } from '../base/cleanup.js';
import { type Logger, loggerOf } from '../base/logger.js';
import type { ProcessExit } from '../base/processes/child.js';
import type { Driver } from '../runner/driver.js';
import { openEditLoop } from '../runner/edit-loop.js';
import type { Program } from '../runner/launcher.js';
import type { OutputTail } from '../runner/operator-log.js';
import { hostBeside, hostOnNewProxy, type SeatHost } from './host.js';
import type { Circumstances, PreparedProxy } from './open.js';
import { followReadiness } from './readiness.js';
import type { RunHooks, RunOptions } from './run-options.js';
import { type RunningOperator, runningOperator } from './running-operator.js';
import type { Occupant } from './seat.js';

/** One program of an operator, with what it has for itself. */
export interface Member extends Program, Omit<Occupant, 'child'> {
  /** Its key in `operators`. */
  readonly name: string | undefined;
  /** The options in which it differs from the others. */
  readonly options: RunOptions;
}

export interface LaunchRequest extends Pick<Circumstances, 'workedOut'> {
  readonly members: readonly Member[];
  readonly options: RunOptions;
  readonly hooks: RunHooks;
  /** One that runs already, and goes on afterwards. Without it, one is started. */
  readonly proxy?: PreparedProxy | undefined;
  /** Without it, the programs write straight to our terminal. */
  readonly output?: OutputTail | undefined;
  /** With `false`, only `output` has it. */
  readonly echoesOutput?: boolean | undefined;
  /** An exit is followed by a restart, also when nothing is watched. */
  readonly restartsAlways?: boolean | undefined;
  /** A first build that fails is logged, and a save is awaited. */
  readonly awaitsGoodBuild: boolean;
}

export interface Launched {
  readonly operator: RunningOperator;
  /** The insides of its proxy, for seating others there. */
  readonly proxy: PreparedProxy;
}

const withPrefix = (logger: Logger, prefix: string) =>
  loggerOf(
    (level) =>
      (message, ...fields) =>
        logger[level](prefix + message, ...fields),
  );

async function seatAll(request: LaunchRequest, cleanup: CleanupStack): Promise<SeatHost[]> {
  const { members, options, hooks, workedOut } = request;
  // On a real cluster, the copy whose place is taken is no rival.
  const takesPlace = (each: Member) => each.options.deployment ?? (!options.sandbox && options.deployment);
  const circumstances = {
    ...hooks,
    ...(workedOut && { workedOut }),
    hasGenerator: members.some(
      (each) => each.plan.generatesManifests || (each.options.build ?? options.build),
    ),
    ownDeployments: members.flatMap((each) => (takesPlace(each) ? [] : (each.ownDeployment ?? []))),
  };
  const hosts: SeatHost[] = [];
  for (const member of members) {
    const occupant = { ...member, child: 'operator' as const };
    const proxy = request.proxy ?? hosts[0]?.proxy;
    const logger =
      members.length > 1 && options.logger ? withPrefix(options.logger, `${member.name}: `) : options.logger;
    const { signal, besideDeployed, inPod } = options;
    // `scaleDown` is for those entries of `operators` that name a Deployment.
    const hasNoPlace = member.name !== undefined && !(member.options.deployment ?? options.deployment);
    const forEach = { signal, besideDeployed, inPod, scaleDown: options.scaleDown && !hasNoPlace };
    const own = { ...(request.proxy && options), ...forEach, ...member.options };
    const host = proxy
      ? await hostBeside(proxy, own, occupant, cleanup)
      : await hostOnNewProxy({ ...options, ...own }, occupant, circumstances, cleanup);
    hosts.push({ ...host, logger: logger ?? host.logger });
  }
  return hosts;
}

/** Builds and starts the programs, and resolves when they run. The first builds go on while the proxy starts. */
export function launch(request: LaunchRequest): Promise<Launched> {
  const { members, output, awaitsGoodBuild, echoesOutput } = request;
  const { signal } = request.options;
  return CleanupStack.guard(async (cleanup) => {
    const hosts = await seatAll(request, cleanup);
    const exits: ProcessExit[] = [];
    const ready = followReadiness(hosts[0]!.proxy, exits, cleanup);
    const hasClusterNetwork = () => hosts[0]!.proxy.shared.networking?.isOn() ?? false;
    const drivers: Driver[] = [];
    const width = Math.max(...members.map(({ name = '' }) => name.length));
    for (const [index, member] of members.entries()) {
      const host = hosts[index]!;
      const options = { ...request.options, ...member.options, hasClusterNetwork };
      const outputPrefix = members.length > 1 ? `${member.name!.padEnd(width)} | ` : undefined;
      // One that makes its own certificate may exit once it has, so that a kubelet starts it again. That is no crash.
      let mayExitOnce = !!options.sandbox && !!member.ownDeployment?.makesCertificate;
      const restartsAlways = request.restartsAlways ?? (mayExitOnce && options.watch !== false);
      function onExit(exit: ProcessExit): void {
        if (!mayExitOnce || !restartsAlways || exit.code !== 0) exits.push(exit);
        mayExitOnce = false;
      }
      const onOutput = output?.add.bind(output);
      drivers.push(
        await openEditLoop(
          member,
          host,
          { ...options, awaitsGoodBuild, echoesOutput, restartsAlways, outputPrefix, onExit, onOutput },
          cleanup,
        ),
      );
    }
    cleanup.defer(onAbort(signal, () => drivers.forEach((driver) => driver.close())));

    const starts = drivers.map(async (driver) => {
      const first = await driver.change();
      if (!first.started && first.isFatal) throw first.error;
    });
    await Promise.all([...hosts.map((host) => host.ready), ...starts]);
    const { proxy } = await hosts[0]!.ready;
    const operator = runningOperator({ proxy, exits, ready, drivers, output, cleanup });
    // A proxy that closes first takes its operators with it.
    request.proxy?.seat.run.cleanup.use(operator);
    return { operator, proxy: hosts[0]!.proxy };
  }).catch(blameAbort(signal));
}
