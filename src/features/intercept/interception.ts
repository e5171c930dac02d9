import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { explain, KdevproxyError } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import type { Logger } from '../../base/logger.js';
import { follow } from '../../kube/follow.js';
import type { Run } from '../feature.js';
import { HandOver, type Place } from './hand-over.js';
import type { LocalPorts } from './local-ports.js';
import { handBack, takeOver, type Terms } from './machine.js';
import { CONDEMNED_BY, DEFAULT_IMAGE, HOLDER, type RelayShape, TARGET_LABEL } from './relay-objects.js';
import { RelayDeployment } from './relay-status.js';
import { alreadyIntercepted, type Relays, type Rival, untilAlone, whoIs } from './relays.js';
import type { Tunnel } from './tunnel.js';
import { Tunnels } from './tunnels.js';

/** A label's value that is the same for all who intercept the same thing. */
export const targetOf = (what: string): string =>
  createHash('sha256').update(what).digest('hex').slice(0, 16);

/**
 * Sorts the relays that are in the way: those for `target`, and those that are `noted` on its Services. Read these
 * first, so that a relay which is noted and not listed is known to be gone.
 */
export async function surveyRelays(relays: Relays, target: string, noted: readonly string[] = []) {
  const all = await relays.list();
  const found = all.filter(
    ({ metadata }) => metadata.labels[TARGET_LABEL] === target || noted.includes(metadata.name),
  );
  const verdicts = await Promise.all(found.map((relay) => relays.isAbandoned(relay)));
  const dead = found.filter((_, index) => verdicts[index]);
  const gone = noted.filter((name) => !all.some(({ metadata }) => metadata.name === name));
  return {
    live: found.find((relay) => !dead.includes(relay)),
    abandoned: [...new Set([...dead.map(({ metadata }) => metadata.name), ...gone])],
    /** Whose they were. */
    who: whoIs(dead[0]?.metadata.annotations[HOLDER]),
  };
}

/** Refuses a place that a colleague has. Gives the relays to clear out of it. */
export function claimPlace(
  { live, abandoned, who }: Awaited<ReturnType<typeof surveyRelays>>,
  title: string,
  logger: Logger,
): string[] {
  if (live) throw alreadyIntercepted(title, live.metadata.annotations[HOLDER]);
  if (abandoned.length > 0) logger.info(`taking over from ${who}, whose run has left its relay behind`);
  return abandoned;
}

export interface Plan extends Place, Terms {
  readonly target: string;
  readonly shape: RelayShape;
  readonly image: string | undefined;
  readonly ports: LocalPorts;
  /** The last chance to refuse before any traffic moves. */
  readonly check?: (tunnel: Tunnel) => Promise<void>;
}

async function rivalOf({ relays, me, target, abandoned, title }: Plan): Promise<Rival | undefined> {
  const other = (await relays.list())
    .map(({ metadata }) => metadata)
    .find(({ name, labels }) => labels[TARGET_LABEL] === target && ![me, ...abandoned].includes(name));
  return other && { relay: other.name, refusal: alreadyIntercepted(title, other.annotations[HOLDER]) };
}

export interface Interception {
  /** Aborts when the hand-back begins. */
  readonly signal: AbortSignal;
  readonly skipped: readonly string[];
}

/** Starts a relay and leads the calls to it, until the run's clean-up. */
export async function beginInterception(plan: Plan, run: Run): Promise<Interception> {
  const { relays, me, title, ports, logger } = plan;
  const ending = new AbortController();
  const tunnels = new Tunnels(relays, me, ports, logger);
  const beforeRemoval = async (relay: string) => {
    if (relay === me) tunnels.sayGoodbye();
    await plan.beforeRemoval?.(relay);
  };
  const handOver = new HandOver({ ...plan, beforeRemoval }, plan);
  let ended: Promise<void> | undefined;

  async function giveBack(): Promise<void> {
    ending.abort();
    ports.close();
    const hasStarted = await starting.then(() => true, ignore);
    try {
      await handOver.run(handBack(handOver.state, plan));
      await relays.untilGone(me);
      if (hasStarted) logger.info(`stopped intercepting ${title}, and removed the relay`);
    } catch (cause) {
      throw new KdevproxyError('API_ERROR', `cannot stop intercepting ${title}: ${explain(cause)}`, {
        hint: `The relay ${relays.namespace}/${me} stays, and the cluster works without you. Do not delete it: the next run clears it away.`,
        cause,
      });
    } finally {
      tunnels.close();
    }
  }
  const end = () => (ended ??= giveBack());
  const endEarly = () => end().catch((error: unknown) => logger.warn(explain(error)));

  async function watchRelay(): Promise<void> {
    const target = `${relays.deployments}?fieldSelector=metadata.name%3D${me}`;
    for await (const update of follow(relays.client, target, ending.signal)) {
      const object = update.type === 'LISTED' ? update.items[0] : update.object;
      const { annotations, deletionTimestamp } = (object && v.parse(RelayDeployment, object).metadata) ?? {};
      const successor = annotations?.[CONDEMNED_BY];
      if (object && update.type !== 'DELETED' && !deletionTimestamp && !successor) continue;
      const cause = successor
        ? `${whoIs(successor)} took over while you were away`
        : 'its relay was deleted, by hand or by a colleague who took over';
      logger.error(`no longer intercepting ${title}: ${cause}. Start kdevproxy again to go on.`);
      return endEarly();
    }
  }

  async function start(signal: AbortSignal): Promise<void> {
    logger.info(`starting the relay ${relays.namespace}/${me}`);
    await relays.create(me, plan.target, plan.shape, plan.image ?? DEFAULT_IMAGE);
    await untilAlone(me, () => rivalOf(plan), signal);
    await relays.untilReady(me, signal);
    const tunnel = await tunnels.untilConnected(signal);
    await plan.check?.(tunnel);
    await handOver.run(takeOver(plan), signal);
  }

  run.cleanup.defer(() => (ended ? ended.catch(ignore) : end()));
  const onStart = () => ports.expect();
  run.events.on('started', onStart);
  run.cleanup.defer(() => run.events.off('started', onStart));
  for (const port of ports.routes.keys()) ports.untilListening(port, true).catch(ignore);
  const starting = start(AbortSignal.any([ending.signal, ...(run.signal ? [run.signal] : [])]));
  await starting.catch(async (error: unknown) => {
    await endEarly();
    throw error;
  });
  watchRelay().catch(ignore);
  return { signal: ending.signal, skipped: handOver.skipped };
}
