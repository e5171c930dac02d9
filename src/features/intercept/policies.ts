import * as v from 'valibot';
import { Selector, selects } from '../../kube/selector.js';
import { RELAY_LABEL } from '../../pod/relay/contract.js';
import { type Labels, type RelayShape, relaySelector } from './relay-objects.js';

export const NetworkPolicy = v.object({
  metadata: v.object({ labels: v.optional(v.record(v.string(), v.string()), {}) }),
  spec: v.object({
    podSelector: v.optional(Selector, {}),
    policyTypes: v.array(v.string()),
    ingress: v.optional(v.array(v.unknown()), []),
  }),
});
export type NetworkPolicy = v.InferOutput<typeof NetworkPolicy>;

/**
 * The policies with which whoever may call the deployed Pods, and nobody else, may call the relay, and the relay
 * them. A Pod that no policy selects is open to all, so none is made for such a Pod.
 */
export function policiesFor(
  existing: readonly NetworkPolicy[],
  name: string,
  { podLabels, ports }: Pick<RelayShape, 'podLabels' | 'ports'>,
  deployed?: { readonly labels: Labels; readonly selector: Labels },
): object[] {
  const limiting = (labels: Labels, type: string) =>
    existing.filter(
      ({ metadata, spec }) =>
        !metadata.labels[RELAY_LABEL] && spec.policyTypes.includes(type) && selects(spec.podSelector, labels),
    );
  const [relay, relayLabels] = [relaySelector(name), { ...podLabels, [RELAY_LABEL]: name }];
  const numbers = ports.map(({ port }) => ({ port }));
  const guarding = deployed ? limiting(deployed.labels, 'Ingress') : [];
  const admit = (podSelector: object, ingress: unknown[]) => ({
    podSelector,
    policyTypes: ['Ingress'],
    ingress,
  });
  const specs: object[] = [];
  if (deployed && guarding.length > 0) {
    const theirs = guarding.flatMap(({ spec }) => spec.ingress);
    const fromRelay = { from: [{ podSelector: relay }], ports: numbers };
    specs.push(admit(relay, theirs), admit({ matchLabels: deployed.selector }, [fromRelay]));
  } else if (limiting(relayLabels, 'Ingress').length > 0) {
    specs.push(admit(relay, [{ ports: numbers }]));
  }
  if (deployed && limiting(relayLabels, 'Egress').length > 0) {
    const egress = [{ to: [{ podSelector: { matchLabels: deployed.selector } }], ports: numbers }];
    specs.push({ podSelector: relay, policyTypes: ['Egress'], egress });
  }
  return specs;
}
