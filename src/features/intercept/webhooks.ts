// --intercept with --webhooks and no deployed copy: webhooks of our own, for the developer's namespaces only.
import { readFile } from 'node:fs/promises';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { aborted, isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { abortedError, invalidOption } from '../../base/errors.js';
import { listOf } from '../../base/options/options.js';
import type { Cluster } from '../../cluster/cluster.js';
import { Applier } from '../../kube/apply.js';
import { KubeClient } from '../../kube/client.js';
import { unlessStatus } from '../../kube/refusals.js';
import {
  localHostOf,
  pathIn,
  type RelayedWebhooks,
  WEBHOOK_PORT,
  type WebhookConfiguration,
} from '../../kube/webhooks.js';
import { RELAY_LABEL } from '../../pod/relay/contract.js';
import { itemsOf } from '../../pod/spec.js';
import type { Run } from '../feature.js';
import type { Options } from './feature.js';
import { beginInterception, refuseIfLive, surveyRelays, targetOf } from './interception.js';
import { LocalPorts } from './local-ports.js';
import { policiesFor } from './policies.js';
import { CALL, newRelayName, Relays } from './relays.js';
import { checkRights, RELAY_RIGHTS } from './rights.js';

const GROUP = 'admissionregistration.k8s.io';
const RESOURCES = ['mutatingwebhookconfigurations', 'validatingwebhookconfigurations'];

const Named = v.object({ metadata: v.object({ name: v.string() }) });
const Selector = v.nullish(v.looseObject({ matchExpressions: v.nullish(v.array(v.unknown()), []) }), {});
const Hook = v.looseObject({
  namespaceSelector: Selector,
  objectSelector: Selector,
  rules: v.nullish(v.array(v.looseObject({ scope: v.optional(v.unknown()) })), []),
});

export interface Registration {
  readonly user: string;
  readonly relay: { readonly namespace: string; readonly name: string };
  readonly namespaces: readonly string[];
  readonly ca: string;
}

/** It sees only objects in `namespaces`, and the API server passes over it when nothing answers. */
export function confined(given: WebhookConfiguration, { user, relay, namespaces, ca }: Registration) {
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
    const inOurs = { key: 'kubernetes.io/metadata.name', operator: 'In', values: namespaces };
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
  return { ...given, metadata: { name, labels: { [RELAY_LABEL]: relay.name } }, webhooks };
}

const userName = () =>
  attempt(() =>
    userInfo()
      .username.toLowerCase()
      .match(/[a-z\d]+/g)
      ?.join('-'),
  ) ?? 'developer';

/** Keeps a project's admission webhooks registered in one cluster, from the first launch that has any. */
export class RemoteWebhooks {
  readonly #given: Options;
  readonly #run: Run;
  readonly #namespaces: readonly string[];
  readonly #relay: Registration['relay'];
  readonly #routes = new Map<number, number>();
  #relays: Relays | undefined;
  #beginning: Promise<AbortSignal> | undefined;
  #registered: readonly object[] = [];

  constructor(given: Options, run: Run) {
    const fenced = listOf(given.writeNamespace);
    this.#namespaces = fenced.length > 0 ? fenced : listOf(given.namespace);
    const namespace = this.#namespaces.find((each) => each === given.namespace) ?? this.#namespaces[0];
    if (!namespace)
      throw invalidOption(
        '--intercept registers your webhooks only for a namespace that you name',
        'Add -n NAMESPACE or --write-namespace NAMESPACE. If the operator is deployed, give --deployment instead.',
      );
    this.#given = given;
    this.#run = run;
    this.#relay = { namespace, name: newRelayName() };
  }

  /** The name that the operator's certificate needs. */
  get host(): string {
    return `${this.#relay.name}.${this.#relay.namespace}.svc`;
  }

  /** Changes nothing. */
  async attach(cluster: Cluster, clusters: readonly Cluster[]): Promise<void> {
    if (clusters.length > 1)
      throw invalidOption('--intercept works on one cluster', 'Choose one with --context.');
    this.#relays = new Relays(cluster, this.#relay.namespace);
    const verbs = ['list', 'create', 'patch', 'delete'];
    const inCluster = Object.fromEntries(RESOURCES.map((resource) => [`${resource}.${GROUP}`, verbs]));
    await checkRights(this.#relays, RELAY_RIGHTS, inCluster);
  }

  async register(
    { configurations, port, ca, certsFolder }: RelayedWebhooks,
    signal: AbortSignal,
  ): Promise<void> {
    const [relays, namespaces] = [this.#relays!, this.#namespaces];
    const hooks = configurations.flatMap(({ webhooks }) => webhooks);
    const stated = hooks
      .map(({ clientConfig }) => localHostOf(clientConfig)?.match(/:(\d+)$/)?.[1])
      .find(Boolean);
    const local = port || Number(stated) || WEBHOOK_PORT;
    this.#routes.set(WEBHOOK_PORT, local);
    const registration = { user: userName(), relay: this.#relay, namespaces, ca };
    const wanted = configurations.map((each) => confined(each, registration));
    if (isDeepStrictEqual(wanted, this.#registered)) return;
    // A save gives up this launch, but not the relay's start.
    const beginning = (this.#beginning ??= this.#begin(
      relays,
      hooks.map(({ name }) => name).toSorted()[0] ?? '',
      certsFolder,
    ));
    beginning.catch(() => (this.#beginning = undefined));
    const ended = await Promise.race([beginning, aborted(signal, beginning)]);
    if (signal.aborted) throw abortedError(signal);
    if (ended?.aborted) return;

    const applier = new Applier(this.#unfenced, relays.namespace);
    for (const configuration of wanted) await applier.apply(configuration);
    await this.#unregister(this.#relay.name, await Promise.all(wanted.map((each) => applier.pathOf(each))));
    this.#registered = wanted;
    this.#run.logger.info(
      `intercepting ${hooks.length} webhook${hooks.length === 1 ? '' : 's'} for ${namespaces.join(', ')} at 127.0.0.1:${local}`,
    );
  }

  /** `--write-namespace` refuses whatever is cluster-scoped, but these configurations hold only in its namespaces. */
  get #unfenced(): KubeClient {
    return new KubeClient(this.#relays!.cluster.access.handler);
  }

  async #begin(relays: Relays, project: string, certsFolder: string): Promise<AbortSignal> {
    const { logger } = this.#run;
    const [me, target, title] = [
      this.#relay.name,
      targetOf(`webhooks/${project}`),
      `the webhooks in ${relays.namespace}`,
    ];
    const [others, existing] = await Promise.all([surveyRelays(relays, target), relays.policies()]);
    refuseIfLive(others, title);
    const { abandoned } = others;
    if (abandoned.length > 0)
      logger.info(`taking over from ${others.who}, whose run has left its relay behind`);
    const pods = { ports: [{ port: WEBHOOK_PORT }], podLabels: {} };
    const service = { selector: { [RELAY_LABEL]: me }, ports: [{ port: 443, targetPort: WEBHOOK_PORT }] };
    const [cert, key] = ['tls.crt', 'tls.key'];
    const read = (name: string) => readFile(join(certsFolder, name), 'utf8');
    const shape = {
      ...pods,
      secrets: [{ port: WEBHOOK_PORT, name: me, cert, key }],
      ownSecret: { [cert]: await read(cert), [key]: await read(key) },
      service,
      placement: {},
      hasDeployed: false,
      policies: policiesFor(existing, me, pods),
    };
    const plan = { relays, me, target, title, abandoned, shape, logger, loans: [], services: [me] };
    const beforeRemoval = (relay: string) => this.#unregister(relay);
    const ports = new LocalPorts(this.#routes, this.#run, 'the cluster passes over your webhooks');
    const rest = { beforeRemoval, ports, image: this.#given.relayImage };
    return (await beginInterception({ ...plan, ...rest }, this.#run)).signal;
  }

  async #unregister(relay: string, kept: readonly string[] = []): Promise<void> {
    const client = this.#unfenced;
    const removals = RESOURCES.map(async (resource) => {
      const collection = `/apis/${GROUP}/v1/${resource}`;
      const target = `${collection}?labelSelector=${RELAY_LABEL}%3D${relay}`;
      for (const { metadata } of (await client.json('GET', target, itemsOf(Named), CALL)).items) {
        const path = `${collection}/${metadata.name}`;
        if (!kept.includes(path))
          await client.json('DELETE', path, v.unknown(), CALL).catch(unlessStatus(404));
      }
    });
    await Promise.all(removals);
  }
}
