// The forms that a name has inside a Pod, by Kubernetes' DNS specification and a Pod's search list.
import { isIP } from 'node:net';
import type { Service, ServiceName } from './directory.js';

export const CLUSTER_DOMAIN = 'cluster.local';
/** ExternalName Services can form a ring. */
export const MAX_ALIASES = 5;

/** One thing that a name may mean. `host` holds the labels before the Service's own. */
export type Reading =
  | (ServiceName & { readonly host: readonly string[] })
  | { readonly namespace: string; readonly address: string };

const isLabel = (label: string) => /^_?[a-z\d-]{1,63}$/.test(label);
const labelsOf = (name: string) => name.toLowerCase().replace(/\.$/, '').split('.');
export const dashed = (address: string): string => address.replace(/[.:]/g, '-');

/** No name server outside the cluster needs to hear of these. */
export const isClusterOnly = (name: string): boolean => /\.(svc|cluster\.local)\.?$/i.test(name);

function inNamespace(labels: readonly string[], namespace: string): Reading[] {
  const [name, host] = [labels.at(-1), labels.slice(0, -1)];
  const isPort = host.length === 2 && host.every((label) => label.startsWith('_'));
  return name && /^[a-z\d]/.test(name) && (host.length <= 1 || isPort) ? [{ namespace, name, host }] : [];
}

/** In the order in which a Pod in `namespace` tries them. Whatever follows `.svc` is taken for the cluster's domain. */
export function readingsOf(name: string, namespace: string): Reading[] {
  const labels = labelsOf(name);
  if (!labels.every(isLabel)) return [];
  const [first = '', second = '', third] = labels;
  const address = ['.', ':'].map((mark) => first.replaceAll('-', mark)).find(isIP);
  if (address && third === 'pod') return [{ namespace: second, address }];
  const zone = labels.indexOf('svc', 2);
  const local = zone < 0 ? labels : labels.slice(0, zone);
  return [
    ...(zone < 0 ? inNamespace(local, namespace) : []),
    ...inNamespace(local.slice(0, -1), local.at(-1)!),
  ];
}

/** What the cluster knows under a name. */
export interface Records {
  readonly addresses?: readonly string[];
  /** The other name of an ExternalName Service. */
  readonly alias?: string;
  readonly servers?: readonly { readonly host: string; readonly port: number }[];
}

export function recordsOf(service: Service, host: readonly string[]): Records | undefined {
  const { addresses, alias, ports } = service;
  const whole = `${service.name}.${service.namespace}.svc.${CLUSTER_DOMAIN}`;
  const ready = service.endpoints.filter(({ isReady }) => isReady);
  const [first, protocol] = host;
  const serversAt = ({ name, port }: Service['ports'][number]) =>
    addresses.length > 0
      ? [{ host: whole, port }]
      : ready.map((each) => ({
          host: `${each.hostname ?? dashed(each.address)}.${whole}`,
          port: each.ports.get(name) ?? port,
        }));
  if (protocol) {
    const port = protocol === '_tcp' && ports.find(({ name }) => `_${name}` === first);
    return port ? { servers: serversAt(port) } : undefined;
  }
  if (!first && alias) return { alias };
  // Peers of a StatefulSet find each other by these, also if the Service has no port.
  const servers = first ? [] : (ports.length > 0 ? ports : [{ name: '', port: 0 }]).flatMap(serversAt);
  if (!first && addresses.length > 0) return { addresses, servers };
  const meant = ready.filter(({ hostname, address }) =>
    [undefined, hostname, dashed(address)].includes(first),
  );
  return meant.length > 0 ? { addresses: meant.map(({ address }) => address), servers } : undefined;
}
