// Which Services lead to a workload, and what has to change for them to lead to a relay.
import * as v from 'valibot';
import { webhookPortIn } from '../../kube/webhooks.js';
import { type Change, Lendable, ownValue } from './loan.js';
import type { Labels, RelayPort } from './relay-objects.js';

const SELECTOR = ['spec', 'selector'];
const Texts = v.optional(v.record(v.string(), v.string()), {});

export const Service = v.looseObject({
  ...Lendable.entries,
  spec: v.looseObject({
    type: v.string(),
    publishNotReadyAddresses: v.optional(v.boolean()),
    ports: v.optional(
      v.array(
        v.object({ port: v.number(), protocol: v.string(), targetPort: v.union([v.number(), v.string()]) }),
      ),
      [],
    ),
  }),
});
export type Service = v.InferOutput<typeof Service>;

const Container = v.object({
  name: v.string(),
  args: v.optional(v.array(v.string()), []),
  ports: v.optional(v.array(v.object({ containerPort: v.number(), name: v.optional(v.string()) })), []),
});
export const Template = v.object({
  metadata: v.object({ labels: Texts }),
  spec: v.looseObject({ containers: v.array(Container), initContainers: v.optional(v.array(Container), []) }),
});
export type Template = v.InferOutput<typeof Template>;

export const selectorOf = (service: Lendable): Labels => v.parse(Texts, ownValue(service, SELECTOR));

/**
 * The keys stay and only their values change. So a tool that merges its own selector back in, as Helm and kubectl
 * do, restores it whole. With a key of ours left over, the Service would select nothing.
 */
export const relayLabels = (selector: Labels, relay: string): Labels =>
  Object.fromEntries(Object.keys(selector).map((key) => [key, relay]));

export function redirection(service: Lendable, relay: string): Change[] {
  const was = selectorOf(service);
  return [{ field: SELECTOR, was, is: relayLabels(was, relay) }];
}

export interface Route extends RelayPort {
  /** It is not the port of another container, such as kube-rbac-proxy. */
  readonly isOperators: boolean;
}

export interface Door {
  readonly service: string;
  readonly port: number;
  readonly route: Route;
}

export interface Chosen {
  readonly services: readonly Service[];
  readonly routes: readonly Route[];
  /** Each port of each Service that selects the Pods, also of those that are passed over. */
  readonly doors: readonly Door[];
  /** Those that stay as they are, each with the reason. */
  readonly passedOver: readonly string[];
  /** By its name or number. */
  readonly webhookPort: number | undefined;
}

export function chooseServices(all: readonly Service[], template: Template, containerName: string): Chosen {
  const containers = [...template.spec.containers, ...template.spec.initContainers];
  const declared = containers.flatMap(({ name: owner, ports }) =>
    ports.map(({ containerPort: port, name }) => ({ port, name, isOperators: owner === containerName })),
  );
  // A name that no container has leads nowhere, before and after.
  const doorsOf = ({ metadata, spec }: Service): Door[] =>
    spec.ports.flatMap(({ port, targetPort }) => {
      const route =
        declared.find((each) => targetPort === each.port || targetPort === each.name) ??
        (typeof targetPort === 'number' && { port: targetPort, isOperators: true });
      return route ? { service: metadata.name, port, route } : [];
    });
  const routesOf = (service: Service) => doorsOf(service).map(({ route }) => route);
  const whyNot = (service: Service) => {
    if (service.spec.ports.some(({ protocol }) => protocol !== 'TCP')) return 'the relay carries only TCP';
    return routesOf(service).some(({ isOperators }) => isOperators)
      ? undefined
      : `none of its ports leads to the container ${containerName}`;
  };
  const leading = all.filter((service) => {
    const selector = Object.entries(selectorOf(service));
    const isSelected =
      selector.length > 0 && selector.every(([key, value]) => template.metadata.labels[key] === value);
    return isSelected && service.spec.type !== 'ExternalName';
  });
  const services = leading.filter((service) => !whyNot(service));
  const routes = [...new Map(services.flatMap(routesOf).map((route) => [route.port, route])).values()];

  const stated = webhookPortIn(containers.find(({ name }) => name === containerName)?.args ?? []);
  const behindWebhooks = services
    .filter(({ metadata }) => metadata.name.includes('webhook'))
    .flatMap(routesOf);
  const likely = [
    routes.find(({ port }) => port === stated),
    routes.find(({ name }) => name?.includes('webhook')),
    routes.find(({ port }) => port === 9443),
    ...behindWebhooks,
    ...services.flatMap(doorsOf).map(({ port, route }) => (port === 443 ? route : undefined)),
  ];
  return {
    services,
    routes,
    doors: leading.flatMap(doorsOf),
    passedOver: leading.flatMap((each) => (whyNot(each) ? [`${each.metadata.name}: ${whyNot(each)}`] : [])),
    webhookPort: likely.find((route) => route?.isOperators)?.port,
  };
}
