// --intercept with --deployment: the workload's own Services lead to the relay.
import { once } from 'node:events';
import * as v from 'valibot';
import { explain, invalidOption, KdevproxyError } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import { onceEach, printable } from '../../base/logger.js';
import { parseNamed } from '../../cluster/names.js';
import { follow } from '../../kube/follow.js';
import { PortForwarder } from '../../kube/port-forward.js';
import { webhookPortIn } from '../../kube/webhooks.js';
import { RELAY_LABEL } from '../../pod/relay/contract.js';
import type { Pod, Workload } from '../../pod/spec.js';
import { findDeployment, kubectlFor, livePods } from '../../pod/workload.js';
import type { Run } from '../feature.js';
import { listCallers, refuseIfUnanswered, webhooksOf } from './callers.js';
import type { ActiveIntercept, Options } from './feature.js';
import { HandOver } from './hand-over.js';
import { beginInterception, claimPlace } from './interception.js';
import { isChanged, Lendable, locate, MANAGER, noteOf } from './loan.js';
import { LocalPorts } from './local-ports.js';
import { repair } from './machine.js';
import { newRelayName, Relays } from './relays.js';
import { checkRights, RELAY_RIGHTS } from './rights.js';
import { findServingSecret } from './serving-secret.js';
import { hasTraces, loansOf, shapeOf, survey, type Survey } from './survey.js';
import type { Tunnel } from './tunnel.js';

const REFUSAL_MS = 2000;

/** Refuses a relay that could not pass calls on. A port on which nothing listens has nothing to lose. */
async function checkWayBack({ relays, chosen, title }: Survey, pod: Pod, tunnel: Tunnel): Promise<void> {
  const forwarder = new PortForwarder(relays.cluster.handler);
  async function listens(port: number): Promise<boolean> {
    const connection = (await forwarder.connect(pod.metadata, port)).resume();
    const signal = AbortSignal.timeout(REFUSAL_MS);
    return once(connection, 'end', { signal }).then(
      () => false,
      () => signal.aborted,
    );
  }
  const checks = chosen.routes.map(async ({ port }) => {
    const failure = await tunnel.check(port);
    if (!failure || !(await listens(port).catch(ignore)) || !(await tunnel.check(port))) return;
    throw new KdevproxyError(
      'UNREACHABLE',
      `the relay cannot reach the port ${port} of ${title} (${printable(failure)}), so its calls would fail while your laptop is away`,
      { hint: `Let Pods with the label ${RELAY_LABEL} through the namespace's network policies.` },
    );
  });
  await Promise.all(checks).finally(() => forwarder.close());
}

/** We do not take a Service again: whoever put it back would only do so once more. */
async function yieldToTakeBacks(
  { relays, chosen }: Survey,
  me: string,
  routes: Map<number, number>,
  signal: AbortSignal,
  { logger }: Run,
) {
  const held = new Set(chosen.services.map(({ metadata }) => metadata.name));
  for await (const update of follow(relays.client, relays.path('services'), signal)) {
    for (const service of v.parse(
      v.array(Lendable),
      update.type === 'LISTED' ? update.items : [update.object],
    )) {
      const { name, managedFields } = service.metadata;
      const relay = noteOf(service)?.relay ?? me;
      const isOurs = update.type !== 'DELETED' && isChanged(service);
      if (signal.aborted || isOurs || relay !== me || !held.delete(name)) continue;
      // Callers still have connections to the relay, which passes on what we decline.
      for (const port of routes.keys())
        if (!chosen.doors.some((door) => held.has(door.service) && door.route.port === port))
          routes.delete(port);
      const setter = managedFields.findLast(
        ({ fieldsV1 }) => locate(fieldsV1, ['f:spec', 'f:selector']).value,
      );
      const who = update.type === 'DELETED' || setter?.manager === MANAGER ? undefined : setter?.manager;
      logger.warn(
        `${printable(who ?? 'something')} has taken the Service ${relays.namespace}/${name} back, so its calls no longer come here. Pause GitOps for it, and start kdevproxy again.`,
      );
    }
  }
}

/** For a run that stands in without --intercept. */
async function repairOnly(found: Survey, { logger }: Run): Promise<void> {
  const { abandoned, who } = await found.others();
  if (abandoned.length === 0) return;
  const { callers } = await listCallers(found.relays);
  const { loans, services } = loansOf(found, callers, abandoned, false);
  const terms = { me: newRelayName(), abandoned, loans };
  await new HandOver({ ...found, services, logger }, terms).run(repair(terms));
  logger.info(`ended the interception of ${found.title} that ${who} had left behind`);
}

export function activate(given: Options & { deployment: string }, run: Run): ActiveIntercept {
  const { logger } = run;
  const warn = onceEach(logger);
  const inform = onceEach({ ...logger, warn: (message) => logger.info(message) });
  const routes = new Map<number, number>();
  let webhookPort: number | undefined;

  async function intercept(found: Survey, workload: Workload): Promise<void> {
    const { relays, chosen, title } = found;
    for (const reason of chosen.passedOver) warn(`not intercepting the Service ${reason}`);
    if (chosen.services.length === 0)
      throw invalidOption(
        `no Service leads to ${title}, so there is nothing to intercept`,
        'Leave out --intercept, or deploy its Services first.',
      );
    const me = newRelayName();
    const [shape, pods, listed] = await Promise.all([
      shapeOf(found, workload, me),
      livePods(relays.client, workload),
      listCallers(relays),
    ]);
    const webhooks = webhooksOf(listed, relays.namespace, chosen);
    if (given.scaleDown) refuseIfUnanswered(webhooks, title);
    await checkRights(relays, {
      ...RELAY_RIGHTS,
      services: ['get', 'watch', 'create', 'patch'],
      ...(shape.policies.length > 0 && { 'networkpolicies.networking.k8s.io': ['create'] }),
    });
    const abandoned = claimPlace(await found.others(), title, logger);
    const ready = pods.find(
      ({ status: { phase, containerStatuses } }) =>
        phase === 'Running' && containerStatuses.every((each) => each.ready),
    );
    const pod = ready ?? pods.find(({ status }) => status.phase === 'Running');
    const { loans, services } = loansOf(found, listed.callers, abandoned, !!pod && !given.scaleDown);

    const called = chosen.routes
      .filter(({ port, isOperators }) => isOperators && webhooks.some((hook) => hook.port === port))
      .map(({ port }) => port);
    const onlyPort = chosen.routes.length === 1 ? chosen.routes[0]!.port : undefined;
    webhookPort =
      called.find((port) => port === chosen.webhookPort) ?? called[0] ?? chosen.webhookPort ?? onlyPort;
    for (const { port, isOperators } of chosen.routes)
      if (isOperators) routes.set(port, (port === webhookPort && given.webhookPort) || port);
    const ports = new LocalPorts(routes, run, 'its calls go to the deployed Pods');
    const secrets = called.map(async (port) => {
      const hooks = webhooks.filter((hook) => hook.port === port);
      const secret = await findServingSecret(relays, workload, pod, hooks);
      if (!secret) ports.warnOfBytes(port, 'no Secret that you can read has its certificate and key');
      return secret ?? [];
    });
    const check = async (tunnel: Tunnel) => ready && checkWayBack(found, ready, tunnel);
    const plan = {
      ...found,
      me,
      abandoned,
      loans,
      services,
      shape: { ...shape, secrets: (await Promise.all(secrets)).flat() },
      ports,
      check,
      logger,
      image: given.relayImage,
    };
    const { signal, skipped } = await beginInterception(plan, run);
    const [obstacle] = [...listed.unseen, ...skipped];
    if (obstacle && pod && called.length > 0 && !given.scaleDown)
      warn(
        `the API server may go on calling the deployed Pods over the connections that it has. If calls do not come here, end those with \`${kubectlFor(workload, 'rollout restart')}\`. It could not be made to dial again: ${obstacle}`,
      );
    logger.info(`intercepting the Service${services.length > 1 ? 's' : ''} ${services.join(', ')}`);
    yieldToTakeBacks(found, me, routes, signal, run).catch(ignore);
  }

  return {
    async attach(cluster) {
      const named = parseNamed('--deployment', given.deployment);
      const relays = new Relays(cluster, named.namespace ?? cluster.namespace);
      if (!given.intercept && (cluster.whyBlocked('POST', relays.deployments) || !(await hasTraces(relays))))
        return;
      const workload = await findDeployment(cluster, named, false);
      const found = await survey(cluster, workload, given);
      if (given.intercept) return intercept(found, workload);
      await repairOnly(found, run).catch((error: unknown) =>
        warn(`cannot end an interception that was left behind: ${explain(error)}`),
      );
    },
    async beforeLaunch(launch) {
      const local = given.webhookPort || webhookPortIn(launch.args);
      if (webhookPort && local && routes.has(webhookPort)) routes.set(webhookPort, local);
      for (const [port, here] of routes) inform(`calls to the port ${port} come to 127.0.0.1:${here}`);
      return launch;
    },
  };
}
