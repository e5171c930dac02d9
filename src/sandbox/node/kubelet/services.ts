import { randomInt } from 'node:crypto';
import * as v from 'valibot';
import type { KubeClient } from '../../../kube/client.js';
import { itemsOf } from '../../../pod/spec.js';

const Ports = v.nullish(v.array(v.object({ name: v.optional(v.string(), ''), port: v.number() })), []);
const Service = v.object({ spec: v.object({ ports: Ports }) });
const Endpoint = v.object({
  addresses: v.array(v.string()),
  conditions: v.object({ ready: v.optional(v.boolean(), true) }),
});
const Slice = v.object({ ports: Ports, endpoints: v.nullish(v.array(Endpoint), []) });

/** `NAME.NAMESPACE.svc` */
export const SERVICE_HOST = /^([-a-z\d]+)\.([-a-z\d]+)\.svc$/;

/** Does for one connection what DNS and kube-proxy would. */
export async function endpointOf(client: KubeClient, host: string, port: number): Promise<[string, number]> {
  const [, name, namespace] = SERVICE_HOST.exec(host)!;
  const slices = `/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices`;
  const [{ spec }, { items }] = await Promise.all([
    client.json('GET', `/api/v1/namespaces/${namespace}/services/${name}`, Service),
    client.json('GET', `${slices}?labelSelector=kubernetes.io/service-name%3D${name}`, itemsOf(Slice)),
  ]);
  const portName = spec.ports.find((each) => each.port === port)?.name;
  const ready = items.flatMap(({ ports, endpoints }) => {
    const target = ports.find((each) => each.name === portName)?.port;
    return endpoints.flatMap(({ addresses: [address], conditions }): [string, number][] =>
      address && target && conditions.ready ? [[address, target]] : [],
    );
  });
  if (ready.length === 0) throw new Error('the Service has no ready Pod');
  return ready[randomInt(ready.length)]!;
}
