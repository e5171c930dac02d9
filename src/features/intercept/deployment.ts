// --intercept with --deployment: the workload's own Services lead to the relay.
import { once } from 'node:events';
import * as v from 'valibot';
import { explain, invalidOption, KdevproxyError } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import { onceEach, printable } from '../../base/logger.js';
import type { Cluster } from '../../cluster/cluster.js';
import { follow } from '../../kube/follow.js';
import { PortForwarder } from '../../kube/port-forward.js';
import { ifForbidden } from '../../kube/refusals.js';
import { RELAY_LABEL } from '../../pod/relay/contract.js';
import { itemsOf, type Pod, type Workload } from '../../pod/spec.js';
import type { Run } from '../feature.js';
import { webhookPortIn } from '../manifests/webhooks.js';
import { parseNamed } from '../stand-in/options.js';
import {
  chooseContainer,
  findDeployment,
  livePods,
  nameOf,
  titleOf,
  workloadPath,
} from '../stand-in/workload.js';
import type { ActiveIntercept, Options } from './feature.js';
import { HandOver } from './hand-over.js';
import { beginInterception, refuseIfLive, surveyRelays, targetOf } from './interception.js';
import { isChanged, Lendable, locate, MANAGER, noteOf } from './loan.js';
import { LocalPorts } from './local-ports.js';
import { type Loan, repair } from './machine.js';
import { policiesFor } from './policies.js';
import type { RelayShape } from './relay-objects.js';
import { newRelayName, Relays } from './relays.js';
import { checkRights, RELAY_RIGHTS } from './rights.js';
import {
  chooseServices,
  reconnection,
  redirection,
  relayLabels,
  selectorOf,
  Service,
  Template,
} from './services.js';
import type { Tunnel } from './tunnel.js';

const CALLERS = {
  MutatingWebhookConfiguration: '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations',
  ValidatingWebhookConfiguration: '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations',
  CRD: '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
};
const PLACEMENT = ['nodeSelector', 'tolerations', 'imagePullSecrets'];
const REFUSAL_MS = 2000;

const WithTemplate = v.object({ spec: v.object({ template: Template }) });

/** What a start finds in the workload's namespace. */
async function survey(cluster: Cluster, workload: Workload, given: Options) {
  const relays = new Relays(cluster, workload.metadata.namespace);
  const [{ spec }, { items }] = await Promise.all([
    cluster.client.json('GET', workloadPath(workload), WithTemplate),
    cluster.client
      .json('GET', `${relays.path('services')}?labelSelector=!${RELAY_LABEL}`, itemsOf(Service))
      .catch(
        ifForbidden(
          `list the Services of ${nameOf(workload)}`,
          'Ask for that right, or leave out --intercept.',
        ),
      ),
  ]);
  const chosen = chooseServices(items, spec.template, chooseContainer(workload, given.container).name);
  const [target, title] = [targetOf(`${workload.kind}/${workload.metadata.name}`), titleOf(workload)];
  const noted = chosen.services.flatMap((service) => noteOf(service)?.relay ?? []);
  const others = () => surveyRelays(relays, target, noted);
  return { relays, target, title, template: spec.template, all: items, chosen, others };
}

type Survey = Awaited<ReturnType<typeof survey>>;

/** The objects to change, and those on which an `abandoned` relay has left a change. */
async function loansOf({ relays, all, chosen }: Survey, abandoned: readonly string[], reconnects: boolean) {
  const isLeft = (object: Lendable) => abandoned.includes(noteOf(object)?.relay ?? '');
  const services = all.filter((service) => chosen.services.includes(service) || isLeft(service));
  const loans: Loan[] = services.map((service) => ({
    path: `${relays.path('services')}/${service.metadata.name}`,
    title: `the Service ${service.metadata.name}`,
    changes: chosen.services.includes(service) ? redirection : () => [],
    isOptional: false,
  }));
  const names = chosen.services.map(({ metadata }) => metadata.name);
  const changes = (caller: Lendable) => (reconnects ? reconnection(caller, relays.namespace, names) : []);
  const unseen: string[] = [];
  const listing = Object.entries(reconnects || abandoned.length > 0 ? CALLERS : {}).map(
    async ([kind, path]) => {
      const list = await relays.client.json('GET', path, itemsOf(Lendable)).catch((error: unknown) => {
        unseen.push(explain(error));
      });
      return (list?.items ?? [])
        .filter((caller) => changes(caller).length > 0 || isLeft(caller))
        .map(({ metadata: { name } }) => ({
          path: `${path}/${name}`,
          title: `the ${kind} ${name}`,
          changes,
          isOptional: true,
        }));
    },
  );
  return { loans: [...loans, ...(await Promise.all(listing)).flat()], services: names, unseen };
}

async function shapeOf(
  { relays, template, chosen }: Survey,
  workload: Workload,
  me: string,
): Promise<RelayShape> {
  const { services, routes: ports } = chosen;
  const selected = Object.fromEntries(services.flatMap((service) => Object.entries(selectorOf(service))));
  const selector = { ...workload.spec.selector.matchLabels, ...selected };
  const podLabels = relayLabels(selected, me);
  return {
    ports,
    podLabels,
    placement: Object.fromEntries(Object.entries(template.spec).filter(([key]) => PLACEMENT.includes(key))),
    service: {
      selector,
      ports: ports.map(({ port }) => ({ name: `tcp-${port}`, port })),
      publishNotReadyAddresses: services.some(({ spec }) => spec.publishNotReadyAddresses),
    },
    hasDeployed: true,
    policies: policiesFor(
      await relays.policies(),
      me,
      { podLabels, ports },
      { ...template.metadata, selector },
    ),
  };
}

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
async function reportTakeBacks({ relays, chosen }: Survey, me: string, signal: AbortSignal, { logger }: Run) {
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
  const { loans, services } = await loansOf(found, abandoned, false);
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
    const [shape, pods] = await Promise.all([
      shapeOf(found, workload, me),
      livePods(relays.client, workload),
    ]);
    await checkRights(relays, {
      ...RELAY_RIGHTS,
      services: ['get', 'watch', 'create', 'patch'],
      ...(shape.policies.length > 0 && { 'networkpolicies.networking.k8s.io': ['create'] }),
    });
    const others = await found.others();
    refuseIfLive(others, title);
    const { abandoned } = others;
    if (abandoned.length > 0)
      logger.info(`taking over from ${others.who}, whose run has left its relay behind`);
    const pod = pods.find(({ status }) => status.phase === 'Running');
    if (given.scaleDown)
      warn('with --scale-down no deployed Pod can answer, so calls fail while your operator does not');
    const { loans, services, unseen } = await loansOf(found, abandoned, !!pod && !given.scaleDown);

    ({ webhookPort } = chosen);
    for (const { port, isOperators } of chosen.routes)
      if (isOperators) routes.set(port, (port === webhookPort && given.webhookPort) || port);
    const ports = new LocalPorts(routes, logger, 'its calls go to the deployed Pods');
    const check = async (tunnel: Tunnel) => pod && checkWayBack(found, pod, tunnel);
    const plan = {
      ...found,
      me,
      abandoned,
      loans,
      services,
      shape,
      ports,
      check,
      logger,
      image: given.relayImage,
    };
    const { signal, skipped } = await beginInterception(plan, run);
    const [obstacle] = [...unseen, ...skipped];
    if (obstacle && pod)
      warn(
        `the API server may go on calling the deployed Pods until it has not called them for 90 s, or they restart. It could not be made to dial again: ${obstacle}`,
      );
    logger.info(`intercepting the Service${services.length > 1 ? 's' : ''} ${services.join(', ')}`);
    reportTakeBacks(found, me, signal, run).catch(ignore);
  }

  return {
    async attach(cluster) {
      const named = parseNamed('--deployment', given.deployment);
      const workload = await findDeployment(cluster, named, false);
      if (given.intercept) return intercept(await survey(cluster, workload, given), workload);
      // Who may not look has not intercepted, and has nothing to hear of.
      const found = await survey(cluster, workload, given).catch(ignore);
      if (!found || cluster.whyBlocked('POST', found.relays.deployments)) return;
      await repairOnly(found, run).catch((error: unknown) => {
        if (found.all.some(noteOf))
          warn(`cannot end an interception that was left behind: ${explain(error)}`);
      });
    },
    async beforeLaunch(launch) {
      const local = given.webhookPort || webhookPortIn(launch.args);
      if (webhookPort && local) routes.set(webhookPort, local);
      for (const [port, here] of routes) inform(`calls to the port ${port} come to 127.0.0.1:${here}`);
      return launch;
    },
  };
}
