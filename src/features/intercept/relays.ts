import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import { printable } from '../../base/logger.js';
import { poll, waitAtMost } from '../../base/waiting.js';
import type { Cluster } from '../../cluster/cluster.js';
import { KubeClient } from '../../kube/client.js';
import { PortForwarder } from '../../kube/port-forward.js';
import { unlessStatus } from '../../kube/refusals.js';
import { RELAY_LABEL, relayScriptPath, STATUS_PORT } from '../../pod/relay/contract.js';
import { itemsOf } from '../../pod/spec.js';
import { describeStandIn, hasCrashed, newStandInName } from '../../pod/stand-in-name.js';
import { MANAGER } from './loan.js';
import { NetworkPolicy } from './policies.js';
import {
  CONDEMNED_BY,
  HOLDER,
  podTemplate,
  type RelayShape,
  relaySelector,
  REPLICAS,
  TARGET_LABEL,
} from './relay-objects.js';
import { isReady, isRunning, RelayDeployment, RelayPod, START_MS, whyNotReady } from './relay-status.js';

/** A laptop that none of its relay's Pods has heard for this long has gone. */
const ABANDONED_MS = 15_000;
const ASK_MS = 5000;
const REMOVAL_MS = 5000;
/** For a run that started with ours to give way. */
const RIVAL_MS = 10_000;
export const CALL = { timeoutMs: 10_000 };
const MERGE = { ...CALL, contentType: 'application/merge-patch+json' };

const Made = v.object({ metadata: v.object({ uid: v.string() }) });
const Addressed = v.object({ spec: v.object({ clusterIP: v.string() }) });

export const newRelayName = () => `kdevproxy-relay-${randomBytes(4).toString('hex')}`;

/** The relays of one namespace. Its calls go on after the run's signal, since what we take must be given back. */
export class Relays {
  readonly client: KubeClient;
  readonly cluster: Cluster;
  readonly namespace: string;
  readonly deployments: string;
  readonly holder = newStandInName();

  constructor(cluster: Cluster, namespace: string) {
    this.client = new KubeClient(cluster.handler);
    this.cluster = cluster;
    this.namespace = namespace;
    this.deployments = this.path('deployments', 'apps');
  }

  path(resource: string, group?: string): string {
    return `${group ? `/apis/${group}` : '/api'}/v1/namespaces/${this.namespace}/${resource}`;
  }

  podsPath(name: string): string {
    return `${this.path('pods')}?labelSelector=${RELAY_LABEL}%3D${name}`;
  }

  async list(): Promise<RelayDeployment[]> {
    const target = `${this.deployments}?labelSelector=${TARGET_LABEL}`;
    return (await this.client.json('GET', target, itemsOf(RelayDeployment))).items;
  }

  find(name: string): Promise<RelayDeployment | undefined> {
    return this.client
      .json('GET', `${this.deployments}/${name}`, RelayDeployment, CALL)
      .catch(unlessStatus(404));
  }

  /** Nothing for a developer who may not see them. */
  async policies(): Promise<NetworkPolicy[]> {
    const listing = this.client.json(
      'GET',
      this.path('networkpolicies', 'networking.k8s.io'),
      itemsOf(NetworkPolicy),
    );
    return (await listing.catch(unlessStatus(403)))?.items ?? [];
  }

  /** The relay itself knows whether its laptop is there, and a clock decides only for one that never started. */
  async isAbandoned({ metadata }: RelayDeployment): Promise<boolean> {
    const { name, annotations, creationTimestamp } = metadata;
    if (annotations[CONDEMNED_BY] || hasCrashed(annotations[HOLDER] ?? '')) return true;
    const forwarder = new PortForwarder(this.cluster.handler);
    const timer = setTimeout(() => forwarder.close(), ASK_MS);
    const ask = async (pod: RelayPod) =>
      Number.parseInt(await text(await forwarder.connect(pod.metadata, STATUS_PORT)));
    const pods = await this.#pods(name);
    const asked = await Promise.all(pods.map((pod) => ask(pod).catch(() => Number.NaN)));
    clearTimeout(timer);
    forwarder.close();
    const silences = asked.filter(Number.isFinite);
    if (silences.length > 0) return silences.every((ms) => ms > ABANDONED_MS);
    return !pods.some(isReady) && Date.now() - Date.parse(creationTimestamp) > START_MS;
  }

  /** The Deployment comes first, paused, so that it owns all else and nothing can be left without it. */
  async create(name: string, target: string, shape: RelayShape, image: string): Promise<void> {
    const [script, openShift] = await Promise.all([
      readFile(relayScriptPath(), 'utf8'),
      this.client.send('GET', '/apis/security.openshift.io'),
    ]);
    const given = { image, script, isOpenShift: openShift.status === 200 };
    const make = <T>(path: string, schema: v.GenericSchema<unknown, T>, metadata: object, spec: object) =>
      this.client.json('POST', `${path}?fieldManager=${MANAGER}`, schema, { body: { metadata, spec } });
    const [labels, selector] = [{ [RELAY_LABEL]: name }, relaySelector(name)];
    const { metadata } = await make(
      this.deployments,
      Made,
      { name, labels: { ...labels, [TARGET_LABEL]: target }, annotations: { [HOLDER]: this.holder } },
      { replicas: REPLICAS, paused: true, selector, template: podTemplate(name, shape, given) },
    );
    const owner = { apiVersion: 'apps/v1', kind: 'Deployment', name, uid: metadata.uid };
    const owned = { name, labels, ownerReferences: [owner] };
    const secret = { metadata: owned, stringData: shape.ownSecret };
    const [service] = await Promise.all([
      make(this.path('services'), Addressed, owned, shape.service),
      // Without it, only a drain of the one node that has both Pods does harm.
      make(this.path('poddisruptionbudgets', 'policy'), Made, owned, {
        selector,
        maxUnavailable: 1,
        unhealthyPodEvictionPolicy: 'AlwaysAllow',
      }).catch(unlessStatus(403)),
      // Without it, calls are not logged one by one.
      shape.ownSecret &&
        this.client.json('POST', this.path('secrets'), Made, { body: secret }).catch(unlessStatus(403)),
      ...shape.policies.map((spec, index) =>
        make(
          this.path('networkpolicies', 'networking.k8s.io'),
          Made,
          { ...owned, name: `${name}-${index}` },
          spec,
        ),
      ),
    ]);
    const deployed = { address: service.spec.clusterIP, name, namespace: this.namespace };
    const template = podTemplate(name, shape, shape.hasDeployed ? { ...given, deployed } : given);
    await this.#patch(name, { spec: { paused: false, template } });
  }

  async untilReady(name: string, signal: AbortSignal | undefined): Promise<void> {
    const began = performance.now();
    const hasStarted = async () => {
      const [relay, pods] = await Promise.all([this.find(name), this.#pods(name)]);
      return !whyNotReady(relay, pods, performance.now() - began);
    };
    await poll(hasStarted, { pauseMs: 100, maxPauseMs: 400, signal });
  }

  async condemn(name: string): Promise<void> {
    await this.#patch(name, { metadata: { annotations: { [CONDEMNED_BY]: this.holder } } }).catch(
      unlessStatus(404),
    );
  }

  /** The Pods go first: they answer on kept connections to the last, and need their Service and policies for that. */
  async remove(name: string): Promise<void> {
    await this.#patch(name, { spec: { replicas: 0, paused: false } }).catch(unlessStatus(404));
    await this.#untilNoPod(name, isRunning);
    await this.client
      .json('DELETE', `${this.deployments}/${name}`, v.unknown(), CALL)
      .catch(unlessStatus(404));
  }

  /** So that whoever looks after our exit finds nothing. The cluster finishes the work without us, too. */
  untilGone(name: string): Promise<void> {
    return this.#untilNoPod(name, () => true);
  }

  #untilNoPod(name: string, counts: (pod: RelayPod) => boolean): Promise<void> {
    const isGone = async () => !(await this.#pods(name)).some(counts);
    return waitAtMost(REMOVAL_MS, poll(isGone, { pauseMs: 100, timeoutMs: REMOVAL_MS }).catch(ignore));
  }

  #patch(name: string, body: object): Promise<unknown> {
    return this.client.json('PATCH', `${this.deployments}/${name}?fieldManager=${MANAGER}`, Made, {
      ...MERGE,
      body,
    });
  }

  async #pods(name: string): Promise<RelayPod[]> {
    return (await this.client.json('GET', this.podsPath(name), itemsOf(RelayPod), CALL)).items;
  }
}

export const whoIs = (holder: string | undefined): string =>
  holder ? printable(describeStandIn(holder)) : 'someone else';

export function alreadyIntercepted(
  what: string,
  holder: string | undefined,
  lastResort = '',
): KdevproxyError {
  return new KdevproxyError('PLACE_TAKEN', `${whoIs(holder)} intercepts ${what} already`, {
    hint: `Ask them to stop. If their laptop has gone, try again in ${ABANDONED_MS / 1000} s.${lastResort}`,
  });
}

/** Another run that wants the same calls. */
export interface Rival {
  readonly relay: string;
  readonly refusal: KdevproxyError;
}

/**
 * Two runs that start together have found no other. So each looks again once the other can see it, and goes on only
 * when it is alone. The one whose relay has the later name gives way.
 */
export async function untilAlone(
  me: string,
  look: () => Promise<Rival | undefined>,
  signal: AbortSignal,
): Promise<void> {
  let rival: Rival | undefined;
  const isSettled = async () => !(rival = await look()) || rival.relay < me;
  await poll(isSettled, { pauseMs: 200, timeoutMs: RIVAL_MS, signal });
  if (rival) throw rival.refusal;
}
