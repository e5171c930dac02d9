import { isIP } from 'node:net';
import * as v from 'valibot';
import { addressPool, BALANCER_NETWORK } from './addresses.js';
import { Metadata, pathOf, reconcile, type Simulation, write } from './reconcile.js';

const Service = v.looseObject({
  metadata: Metadata,
  spec: v.looseObject({
    type: v.string(),
    loadBalancerClass: v.optional(v.string()),
    loadBalancerIP: v.optional(v.string()),
  }),
  status: v.looseObject({
    loadBalancer: v.object({ ingress: v.optional(v.array(v.object({ ip: v.optional(v.string()) }))) }),
  }),
});

/** Gives each LoadBalancer an address, as a cloud does. One with a class is some other controller's. */
export function addressBalancers(simulation: Simulation): Promise<void> {
  const nextAddress = addressPool(BALANCER_NETWORK);
  return reconcile(simulation, '/api/v1/services', Service, async (service, all) => {
    const { type, loadBalancerClass, loadBalancerIP: asked = '' } = service.spec;
    if (type !== 'LoadBalancer' || loadBalancerClass || service.status.loadBalancer.ingress) return;
    const inUse = [...all.values()].map(({ status }) => status.loadBalancer.ingress?.[0]?.ip);
    const ip = isIP(asked) ? asked : nextAddress(inUse);
    const status = { ...service.status, loadBalancer: { ingress: [{ ip }] } };
    await write(simulation.client, 'PUT', `${pathOf('services', service)}/status`, { ...service, status });
  });
}
