// What a start finds around a workload, and what it plans from that. Nothing here writes.
import * as v from 'valibot';
import type { Cluster } from '../../cluster/cluster.js';
import { ifForbidden } from '../../kube/refusals.js';
import { RELAY_LABEL } from '../../pod/relay/contract.js';
import { itemsOf, type Workload } from '../../pod/spec.js';
import { chooseContainer, nameOf, titleOf, workloadPath } from '../../pod/workload.js';
import { type Caller, reconnection } from './callers.js';
import type { Options } from './feature.js';
import { surveyRelays, targetOf } from './interception.js';
import { Lendable, noteOf } from './loan.js';
import type { Loan } from './machine.js';
import { policiesFor } from './policies.js';
import type { RelayShape } from './relay-objects.js';
import { Relays } from './relays.js';
import { chooseServices, redirection, relayLabels, selectorOf, Service, Template } from './services.js';

const PLACEMENT = ['nodeSelector', 'tolerations', 'imagePullSecrets'];

const WithTemplate = v.object({ spec: v.object({ template: Template }) });

/** What a start finds in the workload's namespace. */
export async function survey(cluster: Cluster, workload: Workload, given: Options) {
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

export type Survey = Awaited<ReturnType<typeof survey>>;

/** The objects to change, and those on which an `abandoned` relay has left a change. */
export function loansOf(
  { relays, all, chosen }: Survey,
  callers: readonly Caller[],
  abandoned: readonly string[],
  reconnects: boolean,
) {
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
  const optional = callers
    .filter(({ object }) => changes(object).length > 0 || isLeft(object))
    .map(({ path, title }) => ({ path, title, changes, isOptional: true }));
  return { loans: [...loans, ...optional], services: names };
}

export async function shapeOf(
  { relays, template, chosen }: Survey,
  workload: Workload,
  me: string,
): Promise<Omit<RelayShape, 'secrets'>> {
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

/** One round trip, since every run with --deployment asks. Who may not look has not intercepted. */
export async function hasTraces(relays: Relays): Promise<boolean> {
  const [found, services] = await Promise.all([
    relays.list().catch(() => []),
    relays.client.json('GET', relays.path('services'), itemsOf(Lendable)).catch(() => undefined),
  ]);
  return !!services && (found.length > 0 || services.items.some(noteOf));
}
