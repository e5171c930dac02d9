import { abortableStart } from '../base/abort.js';
import type { CleanupStack } from '../base/cleanup.js';
import { type Logger, silentLogger } from '../base/logger.js';
import { freePort } from '../base/loopback.js';
import { listOf } from '../base/options/options.js';
import type { Command } from '../base/processes/programs.js';
import { MANAGEMENT_ID } from '../cluster/rancher/cluster-id.js';
import { wantsClusterNetwork } from '../features/network/feature.js';
import { type OpenSandbox, openSandbox } from '../sandbox/open.js';
import type { Member } from '../session/launch.js';
import { findWay, openEnclosure } from './enclosure.js';
import { type Lane, type Operator, openLane } from './lane.js';

/** A lane that is not open yet. */
export interface Spare {
  /** Its operator shares this machine's ports with the others. */
  readonly sharesPorts: boolean;
  open(): Promise<Lane>;
}

/** What repeats in every run is only of use to someone who looks for a fault of ours. */
const asDebug = (logger: Logger): Logger => ({
  ...silentLogger,
  info: (message) => logger.debug(message),
  warn: (message) => logger.debug(message),
  error: (message) => logger.debug(message),
});

/** Tells of the first start, but for the operator's calls, and of later ones as `asDebug` does. */
function untilSwitched(first: Logger): Logger & { isLater: boolean } {
  const at =
    (level: 'info' | 'warn' | 'error'): Logger['info'] =>
    (message, fields) =>
      (logger.isLater || fields?.['verb'] ? asDebug(first) : first)[level](message);
  const logger = { ...silentLogger, isLater: false, info: at('info'), warn: at('warn'), error: at('error') };
  return logger;
}

/** Opens the sandboxes of one check, and builds the operator once for all of them. */
export class Lanes {
  readonly #operator: Operator;
  readonly #logger: Logger;
  readonly #signal: AbortSignal;
  readonly #built = new Map<Member, Command>();
  #first!: { sandbox: OpenSandbox; lane: Lane };
  #way: ReturnType<typeof findWay> | undefined;

  constructor(operator: Operator, logger: Logger, signal: AbortSignal) {
    this.#operator = operator;
    this.#logger = logger;
    this.#signal = signal;
  }

  /** It holds the build, so it must close last. */
  async openFirst(cleanup: CleanupStack): Promise<Lane> {
    const { members, options } = this.#operator;
    const logger = untilSwitched(this.#logger);
    const sandbox = cleanup.use(await this.#openSandbox(logger, this.#signal));
    const remembering = members.map((member): Member => {
      const build: Member['plan']['build'] = async (tools) => {
        this.#built.set(member, await member.plan.build(tools));
        return this.#built.get(member)!;
      };
      return { ...member, plan: { ...member.plan, build } };
    });
    const request = { ...this.#operator, members: remembering, options: { ...options, logger } };
    const lane = cleanup.use(await openLane(sandbox, request, this.#signal));
    logger.isLater = true;
    this.#first = { sandbox, lane };
    return lane;
  }

  /** Starts a further sandbox. Nothing if the cluster's calls to webhooks could not be told apart. */
  async prepareSpare(cleanup: CleanupStack, signal: AbortSignal): Promise<Spare | undefined> {
    const { hasOwnNetwork } = this.#first.lane;
    // The cluster's network brings a namespace of its own, or else cannot have one.
    const way = wantsClusterNetwork(this.#operator.options) ? undefined : await (this.#way ??= findWay());
    const sharesPorts = !way && !hasOwnNetwork;
    const ownWebhookPort = this.#webhookPort();
    if (sharesPorts && ownWebhookPort) return undefined;
    const logger = asDebug(this.#logger);
    const sandbox = cleanup.use(await this.#openSandbox(logger, signal));
    const enclosed = way && (await openEnclosure(way, sandbox.folder, ownWebhookPort, cleanup));
    // The port of this machine that leads to this copy's webhooks.
    const webhookPort = ownWebhookPort && (enclosed?.webhookPort ?? (await freePort()));
    const privatePorts = new Map(webhookPort ? [[ownWebhookPort, webhookPort]] : []);
    const { members, options } = this.#asBuilt(this.#operator);
    const request = {
      ...this.#operator,
      members: members.map((member) => ({ ...member, enclosure: enclosed?.enclosure })),
      options: { ...options, logger, ...(webhookPort && { webhookPort }) },
      hooks: { ...this.#operator.hooks, ...(hasOwnNetwork && { privatePorts }) },
    };
    return { sharesPorts, open: async () => cleanup.use(await openLane(sandbox, request, signal)) };
  }

  /** Takes the first lane's place, with an operator that is meant to be looked at. */
  async openForReplay(shown: Operator, cleanup: CleanupStack): Promise<Lane> {
    const { sandbox, lane } = this.#first;
    await lane.clear();
    const isDebugged = shown.options.debug ?? shown.options.debugPort !== undefined;
    const { members, options } = isDebugged
      ? shown
      : this.#asBuilt({ ...shown, members: this.#operator.members });
    return cleanup.use(
      await openLane(sandbox, { ...shown, members, options, echoesOutput: true }, this.#signal),
    );
  }

  #asBuilt({ members, options }: Operator): Pick<Operator, 'members' | 'options'> {
    return {
      options: { ...options, build: undefined },
      members: members.map((member) => ({
        ...member,
        options: { ...member.options, build: undefined },
        plan: { ...member.plan, generatesManifests: false, build: async () => this.#built.get(member)! },
      })),
    };
  }

  /** Where the first lane's cluster calls the operator. */
  #webhookPort(): number | undefined {
    const callers = this.#first.lane.world.lives.filter(({ resource }) =>
      /webhookconfigurations$|^customresourcedefinitions$/.test(resource),
    );
    const text = JSON.stringify(callers.map(({ versions }) => versions.at(-1)!.object));
    return Number(/"url":"https:\/\/(?:127\.0\.0\.1|localhost):(\d+)/.exec(text)?.[1]) || undefined;
  }

  #openSandbox(logger: Logger, signal: AbortSignal): Promise<OpenSandbox> {
    const { options, workedOut = new Set(), hooks } = this.#operator;
    const clusters = [...new Set([...listOf(options.contexts), ...listOf(options.rancherCluster)])];
    // Without a garbage collector, what a deleted object owned would stay for ever.
    const controllers = options.controllers ?? true;
    const isOurChoice = options.controllers === undefined && !options.pods && !options.nodes;
    // No signal after the start: what uses the sandbox must close first.
    return abortableStart(signal, (starting) =>
      openSandbox({
        ...options,
        controllers,
        workedOut: isOurChoice ? new Set(['controllers']) : workedOut,
        clusters: clusters.filter((id) => id !== MANAGEMENT_ID),
        podsFolder: hooks.home,
        largeCrds: true,
        logger,
        signal: starting,
      }),
    );
  }
}
