// Makes a network namespace with no root, out of util-linux and iproute2. docs/network.md tells how its parts work.
import type { ChildProcess, StdioOptions } from 'node:child_process';
import { closeSync, existsSync, mkdtempSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { basename, join } from 'node:path';
import type { Address } from '../../../base/address.js';
import { CleanupStack } from '../../../base/cleanup.js';
import { explain } from '../../../base/errors.js';
import { onceEach } from '../../../base/logger.js';
import { findProgram } from '../../../base/processes/programs.js';
import { backToPwd, tryOut } from '../../../pod/bubblewrap.js';
import type { Run } from '../../feature.js';
import type { Admit } from '../admit.js';
import type { Dialer } from '../dialer.js';
import { CLUSTER_DOMAIN } from '../names.js';
import { Agent, agentCommand } from './agent.js';
import { lookupOrder, NameServer, resolverSettings } from './dns.js';
import { Gate } from './gate.js';
import { Mirror, type PrivatePorts } from './mirror.js';
import { AS_ROUTER, Routes, type StartIp, TRAP } from './routes.js';

/** systemd's own, so that names still work if systemd puts a new resolv.conf in the place of ours. */
const NAME_SERVER = { host: '127.0.0.53', port: 53 };
const PATH = `${process.env['PATH'] ?? ''}:/usr/sbin:/sbin`;
/** Takes pairs of a file and the path to show it at, and then a command. */
const MOUNT_AND_RUN =
  'while [ "$1" != -- ]; do mount --bind "$1" "$2" || exit; shift 2; done; shift; exec "$@"';

export interface Namespace {
  /** It replaces the wrapper that the namespace was made in. */
  readonly wrapper: readonly string[];
  syncPorts(): Promise<void>;
  close(): Promise<void>;
}

export interface NamespaceParts {
  readonly dialer: Dialer;
  /** Where short names are looked up. */
  readonly namespace: string;
  readonly admit: Admit;
  readonly privatePorts: PrivatePorts | undefined;
  readonly run: Run;
}

function program(name: string, source: string): string {
  if (process.platform !== 'linux') throw new Error('a network namespace needs Linux');
  const path = findProgram(name, { PATH });
  if (!path) throw new Error(`${source} is not installed`);
  return path;
}

function writeNameSettings({ namespace, run }: NamespaceParts): string[] {
  const folder = mkdtempSync(`${run.workspace.folder('network')}/`);
  const changes = {
    '/etc/resolv.conf': (text: string) =>
      resolverSettings(text, NAME_SERVER.host, `${namespace}.svc.${CLUSTER_DOMAIN}`),
    ...(existsSync('/etc/nsswitch.conf') && { '/etc/nsswitch.conf': lookupOrder }),
  };
  return Object.entries(changes).flatMap(([path, change]) => {
    const ours = join(folder, basename(path));
    writeFileSync(ours, change(readFileSync(path, 'utf8')));
    return [ours, path];
  });
}

const machinesAddresses = () =>
  Object.values(networkInterfaces())
    .flatMap((list) => list ?? [])
    .flatMap(({ address, internal, scopeid }) => (internal || scopeid ? [] : [address]));

/** Starts the processes that are in the child's namespace and in the gateway's. */
async function makeNamespaces(around: readonly string[], parts: NamespaceParts, cleanup: CleanupStack) {
  const [unshare, nsenter] = [program('unshare', 'util-linux'), program('nsenter', 'util-linux')];
  const ip = program('ip', 'iproute2');
  function start([name = '', ...args]: readonly string[], stdio: StdioOptions): ChildProcess {
    const options = { cwd: '/', env: { PATH, PWD: '/' }, detached: true, stdio };
    const { child, release } = parts.run.workspace.watchdog().spawn(name, args, options);
    const ended = new Promise((resolve) => child.on('exit', resolve).on('error', resolve)).then(release);
    cleanup.defer(() => (child.kill('SIGKILL'), ended));
    return child;
  }

  // Root needs no user namespace, and would lose its powers in one. Others are root in it, apart from the child.
  const isRoot = process.geteuid?.() === 0;
  const forRoot = (...words: string[]) => (isRoot ? [] : words);
  /** By a file of ours, a namespace outlives its processes. */
  function hold({ pid }: Agent, kind: string): string {
    const file = openSync(`/proc/${pid}/ns/${kind}`, 'r');
    cleanup.defer(() => closeSync(file));
    return `/proc/${process.pid}/fd/${file}`;
  }
  async function runAgent(agent: Agent, wrapper: readonly string[], wayBack: () => readonly string[]) {
    const running = start([...wrapper, ...agentCommand()], ['ignore', 'ignore', 'pipe', 'ipc']);
    await agent.use(running);
    const enter = wayBack();
    agent.ended.catch(() => {
      if (running.killed) return;
      parts.run.logger.warn("a helper for the cluster's network was killed, and is started again");
      runAgent(agent, enter, () => enter).catch((error: unknown) =>
        parts.run.logger.error(`the operator has lost its network: ${explain(error)}`),
      );
    });
    return enter;
  }
  async function startAgent(...wrapper: string[]) {
    const agent = new Agent();
    const enter = await runAgent(agent, wrapper, () => [
      nsenter,
      `--net=${hold(agent, 'net')}`,
      ...forRoot(`--user=${hold(agent, 'user')}`, '--preserve-credentials'),
    ]);
    return { agent, enter };
  }
  const make = [unshare, ...forRoot('--map-root-user'), '--net', '--mount', '--propagation=slave'];
  const child = await startAgent(
    ...around,
    ...make,
    '/bin/sh',
    '-c',
    MOUNT_AND_RUN,
    'sh',
    ...writeNameSettings(parts),
    '--',
  );
  const gateway = await startAgent(...child.enter, unshare, '--net', '/bin/sh', '-c', AS_ROUTER, 'sh');
  const startIp: StartIp = (side, words) =>
    start(
      [...{ child, gateway }[side].enter, '/bin/sh', '-c', `exec "$0" ${words} 2>&1`, ip],
      ['pipe', 'pipe', 'ignore'],
    );
  const asUser = forRoot(
    unshare,
    `--map-user=${process.geteuid?.()}`,
    `--map-group=${process.getegid?.()}`,
    '--',
  );
  return {
    child: child.agent,
    gateway: gateway.agent,
    routes: new Routes(startIp, [...new Set(machinesAddresses())]),
    wrapper: [...child.enter, `--mount=${hold(child.agent, 'mnt')}`, '--', ...asUser, ...backToPwd()],
  };
}

/** `around` is the wrapper that the child has so far. Throws with the reason where this cannot work. */
export function openNamespace(around: readonly string[], parts: NamespaceParts): Promise<Namespace> {
  const { dialer, namespace, admit, privatePorts, run } = parts;
  return CleanupStack.guard(async (cleanup) => {
    const { child, gateway, routes, wrapper } = await makeNamespaces(around, parts, cleanup);
    await Promise.all([routes.link(gateway.pid), tryOut(wrapper)]);
    const trap = cleanup.use(await child.bindUdp({ host: TRAP.ours, port: 0 }));
    const { port } = trap.address();
    await routes.setTrap(port);

    const names = new NameServer((name) => dialer.resolve(name, namespace));
    names.serveUdp(cleanup.use(await child.bindUdp(NAME_SERVER)));
    await child.listen(NAME_SERVER, (socket) => names.serveTcp(socket));

    const hidden = [
      { protocol: 'tcp', ...NAME_SERVER },
      { protocol: 'udp', ...NAME_SERVER },
      { protocol: 'udp', host: TRAP.ours, port },
    ] as const;
    const warn = onceEach(run.logger);
    const mirror = cleanup.use(new Mirror({ inside: child, hidden, privatePorts, admit, warn }));
    async function route(address: Address) {
      // The address may lead back to a port that the child has only just opened, as a sandbox's Pod can.
      const [dial] = await Promise.all([
        dialer.route(address, namespace),
        run.isSandbox && mirror.sync(Infinity),
      ]);
      return dial;
    }
    cleanup.use(new Gate({ trap, gateway, routes, route, warn }));
    return { wrapper, syncPorts: () => mirror.sync(), close: () => cleanup.close() };
  });
}
