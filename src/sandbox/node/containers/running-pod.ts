import { setMaxListeners } from 'node:events';
import { rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { ignore } from '../../../base/ignore.js';
import type { ProcessStatus } from '../pod-status.js';
import { isSidecar, type Pod } from '../pod.js';
import type { CheckedRule } from '../rules/rules.js';
import { RunningContainer, type Surroundings } from './container.js';
import type { Host } from './host.js';
import { dial, portsNamedIn, releasePort, reservePort } from './ports.js';
import { portOf } from './probe.js';
import type { ContainerProcess } from './process.js';

const EXAMPLE_PORT = 8080;

let podsSoFar = 0;

/** A Pod on a node, as its containers' rules make it answer. It lasts until the Pod is deleted. */
export class RunningPod implements Surroundings {
  pod: Pod;
  readonly address: string;
  readonly folder: string;
  readonly onChange: () => void;
  readonly #host: Host;
  readonly #end = new AbortController();
  readonly #containers: readonly RunningContainer[];
  /** Each open connection, with the Pod's port and the local one. */
  readonly #connections = new Map<Socket, readonly [number, number]>();
  readonly #reserved = new Map<number, number>();
  #reserving: Promise<void> | undefined;

  constructor(pod: Pod, address: string, host: Host, onChange: () => void) {
    this.pod = pod;
    this.address = address;
    // Not by UID: a reset can bring a Pod back while its old folder is being removed.
    this.folder = join(host.folder, 'pods', String(++podsSoFar));
    this.onChange = onChange;
    this.#host = host;
    setMaxListeners(0, this.#end.signal);
    const all = [...pod.spec.containers, ...(pod.spec.initContainers ?? [])];
    this.#containers = all.map(({ name }) => new RunningContainer(name, this, host));
  }

  get ended(): AbortSignal {
    return this.#end.signal;
  }

  container(name: string): RunningContainer | undefined {
    return this.#containers.find((each) => each.name === name);
  }

  /** Follows the Pod and the rules as they are now. A rule that fits several containers runs in the first. */
  applyRules(hasProcesses: boolean): void {
    const taken = new Set<CheckedRule | undefined>();
    for (const container of this.#lasting) {
      const { rule } = container;
      container.runAs(hasProcesses && !taken.has(rule) ? rule : undefined);
      taken.add(rule);
    }
    for (const [socket, [port, local]] of this.#connections)
      if (this.localPort(port) !== local) socket.destroy();
  }

  /** By the name of each container that is a process. */
  statuses(): Map<string, ProcessStatus> {
    return new Map(
      this.#containers.flatMap(({ name, process }) => (process ? [[name, process.status]] : [])),
    );
  }

  /** Asks the processes to end, or makes them. Says whether all have. */
  stop(isOverdue: boolean): boolean {
    for (const each of this.#processes) each[isOverdue ? 'kill' : 'stop']();
    return this.#processes.every(({ isOver }) => isOver);
  }

  localPort(port: number): number | undefined {
    const given = this.#lasting.map(({ rule }) => rule?.ports?.[port]).find(Boolean);
    return given ?? (this.#processes.length > 0 ? this.#reserved.get(port) : undefined);
  }

  async portVariables(): Promise<Record<string, string>> {
    await (this.#reserving = Promise.allSettled([this.#reserving]).then(() => this.#reservePorts()));
    const given = this.#lasting.toReversed().flatMap(({ rule }) => Object.entries(rule?.ports ?? {}));
    const pairs = [...this.#reserved, ...given];
    return Object.fromEntries(pairs.map(([port, local]) => [`KDEVPROXY_PORT_${port}`, String(local)]));
  }

  get hasPorts(): boolean {
    return this.#lasting.some(({ rule }) => rule?.ports ?? rule?.run);
  }

  /** Says, once, which rule would make these ports answer. kubectl names its ports only later. */
  suggestPorts(ports = this.#declaredPorts()): void {
    const owner = this.#lasting.find(({ spec }) =>
      spec.ports?.some(({ containerPort }) => containerPort === ports[0]),
    );
    const pairs = ports.map((port, index) => `${port}: ${EXAMPLE_PORT + index}`).join(', ');
    this.#host.rules.suggest(
      (owner ?? this.#containers[0]!).subject,
      'ports',
      pairs || `PORT: ${EXAMPLE_PORT}`,
    );
  }

  async connect(port: number): Promise<Socket> {
    const local = this.localPort(port);
    if (this.ended.aborted) throw new Error('the Pod has ended');
    if (!local) {
      this.suggestPorts([port]);
      throw new Error(`no rule under "pods" says where the port ${port} leads`);
    }
    const socket = await dial(local);
    this.#connections.set(socket, [port, local]);
    socket.on('error', ignore).on('close', () => this.#connections.delete(socket));
    return this.ended.aborted ? socket.destroy() : socket;
  }

  /** Its logs stay. */
  end(): void {
    this.#end.abort();
    this.stop(true);
    for (const socket of this.#connections.keys()) socket.destroy();
  }

  async close(): Promise<void> {
    this.end();
    await Promise.all(this.#containers.map((container) => container.close()));
    if (!this.#reserving) return;
    for (const port of this.#reserved.values()) releasePort(port);
    await rm(this.folder, { recursive: true, force: true }).catch(ignore);
  }

  /** Init containers have finished before anyone looks, but for sidecars. */
  get #lasting(): RunningContainer[] {
    const count = this.pod.spec.containers.length;
    return this.#containers.filter(({ spec }, index) => index < count || isSidecar(spec));
  }

  get #processes(): ContainerProcess[] {
    return this.#containers.flatMap(({ process }) => process ?? []);
  }

  #declaredPorts(): number[] {
    const ports = this.#lasting.flatMap(({ spec: { ports: declared = [], readinessProbe } }) => [
      ...declared.map(({ containerPort }) => containerPort),
      readinessProbe && portOf(readinessProbe),
    ]);
    return [...new Set(ports)].filter((port) => typeof port === 'number');
  }

  /** Many Pods declare no ports, so those that a rule's command names count too. */
  async #reservePorts(): Promise<void> {
    const named = this.#lasting.flatMap(({ rule }) => portsNamedIn(rule?.run ?? ''));
    for (const port of new Set([...this.#declaredPorts(), ...named]))
      if (!this.#reserved.has(port)) this.#reserved.set(port, await reservePort());
  }
}
