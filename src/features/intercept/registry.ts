// The webhook configurations that runs with no deployed copy have registered: ours, and those of colleagues.
import * as v from 'valibot';
import { invalidOption } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import type { Cluster } from '../../cluster/cluster.js';
import { Applier } from '../../kube/apply.js';
import { KubeClient } from '../../kube/client.js';
import { follow } from '../../kube/follow.js';
import { unlessStatus } from '../../kube/refusals.js';
import { ADMISSION_VERSION, pathIn, type WebhookConfiguration } from '../../kube/webhooks.js';
import { RELAY_LABEL } from '../../pod/relay/contract.js';
import { itemsOf } from '../../pod/spec.js';
import { hasCrashed } from '../../pod/stand-in-name.js';
import { HOLDER } from './relay-objects.js';
import { alreadyIntercepted, CALL, Relays, type Rival, untilAlone } from './relays.js';
import type { Rights } from './rights.js';

const RESOURCES = ['mutatingwebhookconfigurations', 'validatingwebhookconfigurations'];
const NAMESPACE_NAME = 'kubernetes.io/metadata.name';

export const REGISTRY_RIGHTS: Rights = Object.fromEntries(
  RESOURCES.map((resource) => [
    `${resource}.admissionregistration.k8s.io`,
    ['list', 'create', 'patch', 'delete'],
  ]),
);

const Texts = v.optional(v.record(v.string(), v.string()), {});
const Requirement = v.object({
  key: v.string(),
  operator: v.string(),
  values: v.optional(v.array(v.string()), []),
});
const Registered = v.object({
  metadata: v.object({ name: v.string(), labels: Texts, annotations: Texts }),
  webhooks: v.optional(
    v.array(
      v.object({
        name: v.string(),
        clientConfig: v.object({
          service: v.optional(v.object({ namespace: v.string(), name: v.string() })),
        }),
        namespaceSelector: v.object({ matchExpressions: v.optional(v.array(Requirement), []) }),
      }),
    ),
    [],
  ),
});
const Selector = v.nullish(v.looseObject({ matchExpressions: v.nullish(v.array(v.unknown()), []) }), {});
const Hook = v.looseObject({
  namespaceSelector: Selector,
  objectSelector: Selector,
  rules: v.nullish(v.array(v.looseObject({ scope: v.optional(v.unknown()) })), []),
});

export interface Registration {
  readonly user: string;
  /** For colleagues who may not look at the relay. */
  readonly holder: string;
  readonly relay: { readonly namespace: string; readonly name: string };
  readonly namespaces: readonly string[];
  readonly ca: string;
}

/** It sees only objects in `namespaces`, and the API server passes over it when nothing answers. */
export function confined(given: WebhookConfiguration, { user, holder, relay, namespaces, ca }: Registration) {
  const narrowed = (selector: v.InferOutput<typeof Selector>, requirement: object) => ({
    ...selector,
    matchExpressions: [...selector.matchExpressions, requirement],
  });
  const webhooks = given.webhooks.map((hook) => {
    const parsed = v.safeParse(Hook, hook);
    if (!parsed.success)
      throw invalidOption(
        `the webhook ${hook.name} has a wrong ${v.getDotPath(parsed.issues[0])}`,
        'Correct its file.',
      );
    const { namespaceSelector, objectSelector, rules } = parsed.output;
    const inOurs = { key: NAMESPACE_NAME, operator: 'In', values: namespaces };
    return {
      ...hook,
      clientConfig: {
        service: { ...relay, path: pathIn(hook.clientConfig) || undefined },
        caBundle: btoa(ca),
      },
      failurePolicy: 'Ignore',
      namespaceSelector: narrowed(namespaceSelector, inOurs),
      objectSelector: narrowed(objectSelector, { key: RELAY_LABEL, operator: 'DoesNotExist' }),
      // A namespaceSelector lets every cluster-scoped object through.
      rules: rules
        .filter(({ scope }) => scope !== 'Cluster')
        .map((rule) => ({ ...rule, scope: 'Namespaced' })),
    };
  });
  const name = `kdevproxy-${user}-${given.metadata.name}-${relay.name.split('-').at(-1)}`;
  // None of its own labels and annotations: cert-manager would replace our certificate, and GitOps prune it.
  const metadata = { name, labels: { [RELAY_LABEL]: relay.name }, annotations: { [HOLDER]: holder } };
  return { ...given, metadata, webhooks };
}

/** In one cluster, for one relay. */
export class Registry {
  readonly #cluster: Cluster;
  /** `--write-namespace` refuses whatever is cluster-scoped, but these configurations hold only in namespaces. */
  readonly #client: KubeClient;
  readonly #me: string;
  readonly #namespaces: readonly string[];

  constructor(cluster: Cluster, me: string, namespaces: readonly string[]) {
    this.#cluster = cluster;
    this.#client = new KubeClient(cluster.access.handler);
    this.#me = me;
    this.#namespaces = namespaces;
  }

  /** Replaces what we had. Refuses if a colleague has one of these webhooks in one of our namespaces. */
  async register(wanted: readonly WebhookConfiguration[], signal: AbortSignal): Promise<void> {
    const names = wanted.flatMap(({ webhooks }) => webhooks.map(({ name }) => name));
    const earlier = await this.#findRival(names);
    if (earlier) throw earlier.refusal;
    const applier = new Applier(this.#client, this.#cluster.namespace);
    for (const configuration of wanted) await applier.apply(configuration);
    await this.unregister(this.#me, await Promise.all(wanted.map((each) => applier.pathOf(each))));
    await untilAlone(this.#me, () => this.#findRival(names), signal).catch(async (error: unknown) => {
      // A save gives up the launch, and the next one looks again.
      if (!signal.aborted) await this.unregister(this.#me);
      throw error;
    });
  }

  /** Resolves when it is not there, and also when `signal` aborts. */
  async untilGone({ kind, metadata }: WebhookConfiguration, signal: AbortSignal): Promise<void> {
    const target = `/apis/${ADMISSION_VERSION}/${kind.toLowerCase()}s?fieldSelector=metadata.name%3D${metadata.name}`;
    for await (const update of follow(this.#client, target, signal))
      if (update.type === 'LISTED' ? update.items.length === 0 : update.type === 'DELETED') return;
  }

  async unregister(relay: string, kept: readonly string[] = []): Promise<void> {
    for (const { path } of await this.#list(`${RELAY_LABEL}%3D${relay}`))
      if (!kept.includes(path))
        await this.#client.json('DELETE', path, v.unknown(), CALL).catch(unlessStatus(404));
  }

  /** On its way it clears out those whose run has died. */
  async #findRival(names: readonly string[]): Promise<Rival | undefined> {
    for (const { resource, metadata, webhooks } of await this.#list(RELAY_LABEL)) {
      const hook = webhooks.find(({ name }) => names.includes(name));
      const relay = hook?.clientConfig.service;
      const shared = hook?.namespaceSelector.matchExpressions
        .findLast(({ key, operator }) => key === NAMESPACE_NAME && operator === 'In')
        ?.values.filter((namespace) => this.#namespaces.includes(namespace));
      if (!relay || relay.name === this.#me || !shared?.length) continue;
      const [relays, holder] = [new Relays(this.#cluster, relay.namespace), metadata.annotations[HOLDER]];
      // Only a Deployment that this lists is a relay, and so ours to remove.
      const all = await relays.list().catch(unlessStatus(403));
      const theirs = all?.find((each) => each.metadata.name === relay.name);
      const hasDied = theirs ? await relays.isAbandoned(theirs) : all || hasCrashed(holder ?? '');
      if (!hasDied) {
        const lastResort = ` If that does not help, run \`kubectl delete ${resource} ${metadata.name}\`.`;
        const refusal = alreadyIntercepted(`the webhooks in ${shared.join(', ')}`, holder, lastResort);
        return { relay: relay.name, refusal };
      }
      await this.unregister(relay.name);
      // A guard or a missing right may keep us out of its namespace. Without webhooks it does no harm.
      if (theirs) await relays.remove(relay.name).catch(ignore);
    }
    return undefined;
  }

  async #list(selector: string) {
    const lists = RESOURCES.map(async (resource) => {
      const collection = `/apis/${ADMISSION_VERSION}/${resource}`;
      const { items } = await this.#client.json(
        'GET',
        `${collection}?labelSelector=${selector}`,
        itemsOf(Registered),
        CALL,
      );
      return items.map((each) => ({ ...each, resource, path: `${collection}/${each.metadata.name}` }));
    });
    return (await Promise.all(lists)).flat();
  }
}
