import { BlockList, isIPv4 } from 'node:net';
import type { Duplex } from 'node:stream';
import { LRUCache } from 'lru-cache';
import { type Address, formatAddress } from '../../base/address.js';
import { explain, KdevproxyError } from '../../base/errors.js';
import { printable } from '../../base/logger.js';
import type { PodName, PortForwarder } from '../../kube/port-forward.js';
import { hasStatus } from '../../kube/refusals.js';
import { BALANCER_NETWORK, POD_NETWORK } from '../../sandbox/node/addresses.js';
import type { Run } from '../feature.js';
import {
  type Directory,
  type Endpoint,
  type Owner,
  type Service,
  type ServiceName,
  shown,
} from './directory.js';
import { isClusterOnly, MAX_ALIASES, type Reading, readingsOf, type Records, recordsOf } from './names.js';

/** Makes one more connection to the same destination. */
export type Dial = () => Promise<Duplex>;

interface PodPort {
  readonly pod: PodName;
  readonly port: number;
}

/** A node that has died still has ready Pods for a while. */
const PODS_TO_TRY = 3;
/** Pods come and go, and each has a new address. */
const KEPT = 10_000;
const FOREIGN_MS = 10_000;
const SANDBOX_ADDRESS = new RegExp(`^(${POD_NETWORK}|10.43)\\.`);

/** Where clusters have their Pods and Services. 34.118.224.0/20 is GKE's. */
const PRIVATE = new BlockList();
const familyOf = (address: string) => (isIPv4(address) ? 'ipv4' : 'ipv6');
for (const range of '10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 198.18.0.0/15 240.0.0.0/4 34.118.224.0/20 fc00::/7'.split(
  ' ',
)) {
  const [address = '', bits] = range.split('/');
  PRIVATE.addSubnet(address, Number(bits), familyOf(address));
}

const refusal = (message: string) => new KdevproxyError('UNREACHABLE', message);

/** Leads a cluster's names and addresses to its Pods, and tells the log and the page how that went. */
export class Dialer {
  readonly directory: Directory;
  readonly #forwarder: PortForwarder;
  readonly #run: Run;
  /** The addresses that names have led to, each with the last of those names. */
  readonly #given = new LRUCache<string, Reading & { readonly asked: string }>({ max: KEPT });
  /** Private addresses that the cluster does not have, such as a VPN's. To ask again takes a round trip. */
  readonly #foreign = new LRUCache<string, true>({ max: KEPT, ttl: FOREIGN_MS });
  /** What was last said of each destination. */
  readonly #news = new LRUCache<string, string>({ max: KEPT });
  #isClosed = false;

  constructor(directory: Directory, forwarder: PortForwarder, run: Run) {
    this.directory = directory;
    this.#forwarder = forwarder;
    this.#run = run;
  }

  /** What the name means to a Pod in `namespace`. It rejects only for a name that nobody else can know. */
  async resolve(name: string, namespace: string): Promise<Records | undefined> {
    const readings = readingsOf(name, namespace);
    const recordsFor = (reading: Reading, service: Service | undefined) =>
      'address' in reading ? { addresses: [reading.address] } : service && recordsOf(service, reading.host);
    const known = readings.map((each) =>
      recordsFor(each, 'name' in each ? this.directory.known(each) : undefined),
    );
    const found = known.some(Boolean)
      ? known
      : await Promise.all(readings.map(async (each) => recordsFor(each, await this.#lookUp(each, name))));
    const at = found.findIndex(Boolean);
    for (const address of found[at]?.addresses ?? [])
      this.#given.set(address, { ...readings[at]!, asked: name });
    return found[at];
  }

  /** Nothing for an address that is not the cluster's. */
  async route(address: Address, namespace: string): Promise<Dial | undefined> {
    const { host, port } = address;
    const owner = await this.#ownerOf(host, namespace);
    if (owner === 'foreign') return undefined;
    const dialled = formatAddress({ host: this.#given.get(host)?.asked ?? host, port });
    if (!owner) {
      const refuse = () => Promise.reject(refusal('no Pod or Service has that address'));
      return () => this.#reported(formatAddress(address), dialled, refuse);
    }
    if ('service' in owner) return () => this.connect(owner.service, port, dialled);
    return () => this.#reported(`Pod ${shown(owner.pod)}:${port}`, dialled, async () => [{ ...owner, port }]);
  }

  connect(service: ServiceName, port: number | string, dialled?: string): Promise<Duplex> {
    const what = `${shown(service)}:${port}`;
    return this.#reported(what, dialled ?? what, () => this.#podsBehind(service, port));
  }

  /** Makes the first connection as quick as the later ones. */
  async prepare(service: ServiceName, port: number | string): Promise<void> {
    const [first] = await this.#podsBehind(service, port);
    await this.#forwarder.prepare(first!.pod);
  }

  /** The connections that our own end cuts are no news. */
  close(): void {
    this.#isClosed = true;
  }

  /** Nothing for an address of the cluster's that nobody has. */
  async #ownerOf(host: string, namespace: string): Promise<Owner | 'foreign' | undefined> {
    const { directory } = this;
    const given = this.#given.get(host);
    const known = directory.knownOwnerOf(host);
    if (known) return known;
    // A real load balancer is reached from outside the cluster, and a sandbox's only from here.
    if (this.#run.isSandbox && host.startsWith(`${BALANCER_NETWORK}.`)) return directory.balancedAt(host);
    if (!given && (this.#foreign.has(host) || !PRIVATE.check(host, familyOf(host)))) return 'foreign';
    const service = given && 'name' in given ? await directory.service(given) : undefined;
    if (service?.addresses.includes(host)) return { service };
    const endpoint = service?.endpoints.find(({ address }) => address === host);
    if (endpoint?.pod) return { pod: endpoint.pod };
    const owner = await directory.ownerOf(host, [namespace, given?.namespace ?? namespace]);
    // An endpoint that is no Pod lies outside the cluster.
    const isClusters = !endpoint && (given || (this.#run.isSandbox && SANDBOX_ADDRESS.test(host)));
    if (owner || isClusters) return owner;
    this.#foreign.set(host, true);
    return 'foreign';
  }

  async #lookUp(reading: Reading, name: string): Promise<Service | undefined> {
    if ('address' in reading) return undefined;
    return this.directory.service(reading).catch((error: unknown) => {
      if (!isClusterOnly(name)) return undefined;
      this.#say('warn', shown(reading), `cannot look up ${shown(reading)}: ${explain(error)}`);
      throw error;
    });
  }

  /** Always in the same order, so that connections share a session. */
  async #podsBehind(name: ServiceName, wanted: number | string, aliases = 0): Promise<PodPort[]> {
    const service = await this.directory.service(name);
    if (!service) throw refusal('there is no such Service');
    if (service.alias) {
      const [other] = isClusterOnly(service.alias) ? readingsOf(service.alias, name.namespace) : [];
      if (other && 'name' in other && other.host.length === 0 && aliases < MAX_ALIASES)
        return this.#podsBehind(other, wanted, aliases + 1);
      throw refusal(`the Service is only another name for ${service.alias}`);
    }
    const portName = service.ports.find((each) => each.port === wanted || each.name === wanted)?.name;
    // A headless Service's name leads to every port of its Pods.
    const podsPort = service.addresses.length === 0 && typeof wanted === 'number' ? wanted : undefined;
    if (portName === undefined && !podsPort) {
      const ports = service.ports.map(({ port }) => port).join(', ');
      throw refusal(`the Service has no such TCP port${ports && `, only ${ports}`}`);
    }
    const endpoints = await this.#withPods(service);
    const pods = endpoints.flatMap(({ pod, isReady, ports }) => {
      const port = portName === undefined ? podsPort : ports.get(portName);
      return pod && isReady && port ? [{ pod, port }] : [];
    });
    if (endpoints.length > 0 && endpoints.every(({ pod }) => !pod))
      throw refusal('its endpoints are not Pods, and port-forward reaches nothing else');
    if (pods.length === 0) throw refusal('the Service has no ready Pod');
    return pods.toSorted((one, other) => one.pod.name.localeCompare(other.pod.name)).slice(0, PODS_TO_TRY);
  }

  /** Whoever fills in a Service that has no selector may give only its Pods' addresses. */
  async #withPods({ endpoints, namespace }: Service): Promise<readonly Endpoint[]> {
    const ready = endpoints.filter(({ isReady }) => isReady);
    if (ready.length === 0 || ready.some(({ pod }) => pod)) return endpoints;
    const finding = ready.slice(0, PODS_TO_TRY).map(async (each) => {
      const owner = await this.directory.ownerOf(each.address, [namespace]);
      return owner && 'pod' in owner ? { ...each, ...owner } : each;
    });
    return Promise.all(finding);
  }

  async #reported(what: string, destination: string, find: () => Promise<PodPort[]>): Promise<Duplex> {
    const complain = (error: unknown, trouble = 'cannot connect') =>
      this.#say('warn', what, `${trouble} to ${what}: ${explain(error)}`);
    const { events } = this.#run;
    try {
      const pods = await find();
      for (;;) {
        const { pod, port } = pods.shift()!;
        const connection = await this.#forwarder
          .connect(pod, port)
          .catch((error: unknown) =>
            pods.length === 0 || hasStatus(error, 403) ? Promise.reject(error) : undefined,
          );
        if (!connection) continue;
        const through = what.startsWith('Pod ') ? '' : `, at port ${port} of Pod ${pod.name}`;
        this.#say('info', what, `connecting to ${what}${through}`);
        const ledTo = `Pod ${shown(pod)}:${port}`;
        events.emit('connection', { direction: 'out', destination, ledTo, stream: connection });
        return connection.on('error', (error) =>
          complain(error, connection.bytesRead > 0 ? 'lost a connection' : undefined),
        );
      }
    } catch (error) {
      complain(error);
      events.emit('connection', { direction: 'out', destination, refusal: explain(error) });
      throw error;
    }
  }

  /** A client that retries, or has no pool, would fill the log. So a repeat is only for debugging. */
  #say(level: 'info' | 'warn', what: string, message: string): void {
    if (this.#isClosed) return;
    const key = `${level} ${what}`;
    this.#run.logger[this.#news.get(key) === message ? 'debug' : level](printable(message));
    this.#news.set(key, message);
  }
}
