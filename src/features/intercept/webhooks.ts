// --intercept with --webhooks and no deployed copy: webhooks of our own, for the developer's namespaces only.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { aborted, isDeepStrictEqual } from 'node:util';
import { abortedError, invalidOption } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import { listOf } from '../../base/options/options.js';
import { userName } from '../../base/processes/programs.js';
import type { Cluster } from '../../cluster/cluster.js';
import {
  localHostOf,
  type RelayedWebhooks,
  WEBHOOK_PORT,
  type WebhookConfiguration,
} from '../../kube/webhooks.js';
import { RELAY_LABEL } from '../../pod/relay/contract.js';
import type { Run } from '../feature.js';
import type { Options } from './feature.js';
import { beginInterception, claimPlace, surveyRelays, targetOf } from './interception.js';
import { LocalPorts } from './local-ports.js';
import { policiesFor } from './policies.js';
import { confined, type Registration, Registry, REGISTRY_RIGHTS } from './registry.js';
import { newRelayName, Relays } from './relays.js';
import { checkRights, RELAY_RIGHTS } from './rights.js';

/** Keeps a project's admission webhooks registered in one cluster, from the first launch that has any. */
export class RemoteWebhooks {
  readonly #given: Options;
  readonly #run: Run;
  readonly #namespaces: readonly string[];
  readonly #relay: Registration['relay'];
  readonly #routes = new Map<number, number>();
  #relays: Relays | undefined;
  #registry: Registry | undefined;
  #beginning: Promise<AbortSignal> | undefined;
  /** Unknown after a failure, or after someone has deleted one. */
  #registered: readonly object[] | undefined = [];
  #watching = new AbortController();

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
    this.#registry = new Registry(cluster, this.#relay.name, this.#namespaces);
    await checkRights(this.#relays, RELAY_RIGHTS, REGISTRY_RIGHTS);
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
    const user =
      userName()
        .toLowerCase()
        .match(/[a-z\d]+/g)
        ?.join('-') ?? 'developer';
    const registration = { user, holder: relays.holder, relay: this.#relay, namespaces, ca };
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
    if (!ended || ended.aborted) return;

    this.#watching.abort();
    this.#registered = undefined;
    await this.#registry!.register(wanted, signal);
    this.#registered = wanted;
    this.#watching = new AbortController();
    for (const each of wanted)
      this.#watch(each, AbortSignal.any([ended, this.#watching.signal])).catch(ignore);
    this.#run.logger.info(
      `intercepting ${hooks.length} webhook${hooks.length === 1 ? '' : 's'} for ${namespaces.join(', ')} at 127.0.0.1:${local}`,
    );
  }

  /** We do not put it back at once: whoever has deleted it may have had to. */
  async #watch(configuration: WebhookConfiguration, signal: AbortSignal): Promise<void> {
    await this.#registry!.untilGone(configuration, signal);
    if (signal.aborted) return;
    this.#registered = undefined;
    this.#run.logger.warn(
      `something has deleted the webhook configuration ${configuration.metadata.name}, so its calls no longer come here. Your next save registers it again.`,
    );
  }

  async #begin(relays: Relays, project: string, certsFolder: string): Promise<AbortSignal> {
    const { logger } = this.#run;
    const [me, target, title] = [
      this.#relay.name,
      targetOf(`webhooks/${project}`),
      `the webhooks in ${relays.namespace}`,
    ];
    const [others, existing] = await Promise.all([surveyRelays(relays, target), relays.policies()]);
    const abandoned = claimPlace(others, title, logger);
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
    const beforeRemoval = (relay: string) => this.#registry!.unregister(relay);
    const ports = new LocalPorts(this.#routes, this.#run, 'the cluster passes over your webhooks');
    const rest = { beforeRemoval, ports, image: this.#given.relayImage };
    return (await beginInterception({ ...plan, ...rest }, this.#run)).signal;
  }
}
