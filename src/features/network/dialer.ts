import { BlockList, isIPv4 } from 'node:net';
import type { Duplex } from 'node:stream';
import { type Address, formatAddress } from '../../base/address.js';
import { explain, KdevproxyError } from '../../base/errors.js';
import { type Logger, printable } from '../../base/logger.js';
import type { PodName, PortForwarder } from '../../kube/port-forward.js';
import { BALANCER_NETWORK, POD_NETWORK } from '../../sandbox/node/addresses.js';
import { type Directory, hasStatus, type ServiceName } from './directory.js';
import { isClusterOnly, readingsOf, type Records, recordsOf } from './names.js';

/** Makes one more connection to the same destination. */
export type Dial = () => Promise<Duplex>;

/** A node that has died still has ready Pods for a while. */
const PODS_TO_TRY = 3;
const SANDBOX_ADDRESS = new RegExp(`^(${POD_NETWORK}|${BALANCER_NETWORK}|10.43)\\.`);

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
const shown = ({ namespace, name }: ServiceName) => `${namespace}/${name}`;

/** Leads a cluster's names and addresses to its Pods, and tells the log how that went. */
export class Dialer {
  readonly directory: Directory;
  readonly #forwarder: PortForwarder;
  readonly #logger: Logger;
  readonly #isSandbox: boolean;
  /** The addresses that names have led to. */
  readonly #given = new Map<string, ServiceName | { readonly namespace: string }>();
  /** What was last said of each destination. */
  readonly #news = new Map<string, string>();

  constructor(directory: Directory, forwarder: PortForwarder, logger: Logger, isSandbox: boolean) {
    this.directory = directory;
    this.#forwarder = forwarder;
    this.#logger = logger;
    this.#isSandbox = isSandbox;
  }

  /** What the name means to a Pod in `namespace`. It rejects only for a name that nobody else can know. */
  async resolve(name: string, namespace: string): Promise<Records | undefined> {
    const lookups = readingsOf(name, namespace).map(async (reading): Promise<Records | undefined> => {
      if ('address' in reading) {
        this.#given.set(reading.address, reading);
        return { addresses: [reading.address] };
      }
      const service = await this.directory.service(reading).catch((error: unknown) => {
        if (!isClusterOnly(name)) return undefined;
        this.#say('warn', shown(reading), `cannot look up ${shown(reading)}: ${explain(error)}`);
        throw error;
      });
      const records = service && recordsOf(service, reading.host);
      for (const address of records?.addresses ?? []) this.#given.set(address, reading);
      return records;
    });
    return (await Promise.all(lookups)).find(Boolean);
  }

  /** Nothing for an address that is not the cluster's. */
  async route(address: Address, namespace: string): Promise<Dial | undefined> {
    const { host, port } = address;
    const given = this.#given.get(host);
    if (!given && !PRIVATE.check(host, familyOf(host))) return undefined;
    const service = given && 'name' in given ? await this.directory.service(given) : undefined;
    const pod = service?.endpoints.find((each) => each.address === host)?.pod;
    const owner = service?.addresses.includes(host)
      ? { service }
      : pod
        ? { pod }
        : await this.directory.ownerOf(host, [namespace, given?.namespace ?? namespace]);
    if (owner && 'service' in owner) return () => this.connect(owner.service, port);
    if (owner)
      return () => this.#reported(`Pod ${shown(owner.pod)}:${port}`, async () => [{ ...owner, port }]);
    // An endpoint that is no Pod lies outside the cluster.
    if (service?.endpoints.some((each) => each.address === host)) return undefined;
    if (!given && !(this.#isSandbox && SANDBOX_ADDRESS.test(host))) return undefined;
    return () =>
      this.#reported(formatAddress(address), () =>
        Promise.reject(refusal('no Pod or Service has that address')),
      );
  }

  connect(service: ServiceName, port: number | string): Promise<Duplex> {
    return this.#reported(`${shown(service)}:${port}`, () => this.#podsBehind(service, port));
  }

  /** Makes the first connection as quick as the later ones. */
  async prepare(service: ServiceName, port: number | string): Promise<void> {
    const [first] = await this.#podsBehind(service, port);
    await this.#forwarder.prepare(first!.pod);
  }

  /** Always in the same order, so that connections share a session. */
  async #podsBehind(name: ServiceName, wanted: number | string) {
    const service = await this.directory.service(name);
    if (!service) throw refusal('there is no such Service');
    if (service.alias) throw refusal(`the Service is only another name for ${service.alias}`);
    const portName = service.ports.find((each) => each.port === wanted || each.name === wanted)?.name;
    if (portName === undefined) {
      const ports = service.ports.map(({ port }) => port).join(', ');
      throw refusal(`the Service has no such TCP port${ports && `, only ${ports}`}`);
    }
    const pods = service.endpoints.flatMap(({ pod, isReady, ports }) => {
      const port = ports.get(portName);
      return pod && isReady && port ? [{ pod, port }] : [];
    });
    if (pods.length === 0) throw refusal('the Service has no ready Pod');
    return pods.toSorted((one, other) => one.pod.name.localeCompare(other.pod.name)).slice(0, PODS_TO_TRY);
  }

  async #reported(what: string, find: () => Promise<{ pod: PodName; port: number }[]>): Promise<Duplex> {
    const complain = (error: unknown) =>
      this.#say('warn', what, `cannot connect to ${what}: ${explain(error)}`);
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
        return connection.on('error', complain);
      }
    } catch (error) {
      complain(error);
      throw error;
    }
  }

  /** A client that retries, or has no pool, would fill the log. So a repeat is only for debugging. */
  #say(level: 'info' | 'warn', what: string, message: string): void {
    const key = `${level} ${what}`;
    this.#logger[this.#news.get(key) === message ? 'debug' : level](printable(message));
    this.#news.set(key, message);
  }
}
