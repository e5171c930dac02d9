import * as v from 'valibot';
import { onAbort } from '../../base/abort.js';
import { explain, KdevproxyError } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import type { Logger } from '../../base/logger.js';
import { poll } from '../../base/waiting.js';
import { follow } from '../../kube/follow.js';
import { PortForwarder } from '../../kube/port-forward.js';
import { TUNNEL_PORT } from '../../pod/relay/contract.js';
import type { LocalPorts } from './local-ports.js';
import { REPLICAS } from './relay-objects.js';
import { isRunning, RelayPod } from './relay-status.js';
import type { Relays } from './relays.js';
import { Tunnel } from './tunnel.js';

const CONNECT_MS = 20_000;

/** Keeps a tunnel open to each of a relay's Pods, as they come and go. */
export class Tunnels {
  readonly #relays: Relays;
  readonly #ports: LocalPorts;
  readonly #logger: Logger;
  readonly #closing = new AbortController();
  /** By the UID of each Pod that runs. */
  readonly #keepers = new Map<string, AbortController>();
  readonly #open = new Set<Tunnel>();
  #failure: unknown;
  #isMissed = false;
  #isOver = false;

  constructor(relays: Relays, name: string, ports: LocalPorts, logger: Logger) {
    this.#relays = relays;
    this.#ports = ports;
    this.#logger = logger;
    this.#followPods(name).catch((error: unknown) => (this.#failure = error));
  }

  async untilConnected(signal: AbortSignal | undefined): Promise<Tunnel> {
    const patience = { pauseMs: 20, timeoutMs: CONNECT_MS, signal };
    if (await poll(() => this.#open.size >= REPLICAS, patience)) return [...this.#open][0]!;
    throw new KdevproxyError(
      'UNREACHABLE',
      `cannot connect to the relay: ${explain(this.#failure ?? 'no answer')}`,
      {
        hint: 'Check that `kubectl port-forward` works on this cluster.',
      },
    );
  }

  /** Lets the relay end without waiting for further calls. */
  sayGoodbye(): void {
    this.#isOver = true;
    for (const tunnel of this.#open) tunnel.send({ isOver: true });
  }

  close(): void {
    this.#isOver = true;
    this.#closing.abort();
    for (const keeper of this.#keepers.values()) keeper.abort();
  }

  async #followPods(name: string): Promise<void> {
    const pods = new Map<string, RelayPod>();
    const { signal } = this.#closing;
    for await (const update of follow(this.#relays.client, this.#relays.podsPath(name), signal)) {
      if (update.type === 'LISTED') pods.clear();
      for (const pod of v.parse(
        v.array(RelayPod),
        update.type === 'LISTED' ? update.items : [update.object],
      )) {
        if (update.type !== 'DELETED' && isRunning(pod)) pods.set(pod.metadata.uid, pod);
        else pods.delete(pod.metadata.uid);
      }
      for (const [uid, keeper] of this.#keepers)
        if (!pods.has(uid) && this.#keepers.delete(uid)) keeper.abort();
      for (const [uid, pod] of pods) {
        if (this.#keepers.has(uid) || signal.aborted) continue;
        const keeper = new AbortController();
        this.#keepers.set(uid, keeper);
        this.#keep(pod, keeper.signal).catch(ignore);
      }
    }
  }

  async #keep(pod: RelayPod, signal: AbortSignal): Promise<void> {
    const reconnect = () => poll(() => this.#connect(pod, signal), { pauseMs: 50, maxPauseMs: 2000, signal });
    await poll(() => reconnect().then(ignore), { pauseMs: 50, signal });
  }

  /** Resolves when the tunnel has closed, and says whether it was ever open. */
  async #connect({ metadata }: RelayPod, signal: AbortSignal): Promise<boolean> {
    // A new one each time, since an old session may have died without a word.
    const forwarder = new PortForwarder(this.#relays.cluster.handler);
    const stopListening = onAbort(signal, () => forwarder.close());
    try {
      const connection = await forwarder.connect(metadata, TUNNEL_PORT);
      const tunnel = new Tunnel(
        connection.on('error', (error) => (this.#failure = error)),
        this.#ports,
      );
      if (!(await tunnel.opened)) return false;
      this.#open.add(tunnel);
      if (this.#isMissed) this.#logger.info("connected to the relay again, so the cluster's calls come here");
      this.#isMissed = false;
      await tunnel.closed;
      this.#open.delete(tunnel);
      this.#isMissed = this.#open.size === 0 && !this.#isOver;
      if (this.#isMissed)
        this.#logger.warn("lost the relay, so the cluster's calls do not come here for now");
      return true;
    } catch (error) {
      this.#failure = error;
      return false;
    } finally {
      stopListening();
      forwarder.close();
    }
  }
}
