import { createServer } from 'node:https';
import type { KeyPair } from '../../base/pki/authority.js';
import { CONTROLLER_CREDENTIAL_FLAGS } from '../credentials.js';
import { type Door, openDoor, passThrough } from '../door.js';
import { type Program, type ProgramOptions, startProgram } from '../program.js';

/** These two learn of a new kind only every 30 s, so they have a process of their own that can be restarted. */
export const COLLECTORS = ['garbagecollector', 'resourcequota'];

/** The simulated node sends no heartbeats and attaches no disks. */
const NEED_A_KUBELET = ['nodelifecycle', 'attachdetach'];

export const ALL_OTHERS = ['*', ...[...COLLECTORS, ...NEED_A_KUBELET].map((name) => `-${name}`)];

export interface ManagerOptions extends ProgramOptions {
  readonly path: string;
  /** Of the API server. */
  readonly url: string;
  readonly door: Door;
}

/**
 * A controller manager does nothing until `/healthz` passes, which is a second or two after the API server at `url`
 * serves. This door answers that one question itself, and passes all later connections through.
 */
export function openManagersDoor(url: string, serving: KeyPair): Promise<Door> {
  let isAnswered = false;
  const greeter = createServer(serving, ({ url: target = '' }, response) => {
    isAnswered ||= target.startsWith('/healthz');
    const status = target.startsWith('/healthz') ? 200 : 307;
    response.writeHead(status, { Connection: 'close', Location: url + target }).end('ok');
  });
  return openDoor((socket) => (isAnswered ? passThrough(socket, url) : greeter.emit('connection', socket)));
}

export function startManager(controllers: readonly string[], options: ManagerOptions): Program {
  const args = [
    `--controllers=${controllers.join()}`,
    `--master=${options.door.url}`,
    ...CONTROLLER_CREDENTIAL_FLAGS,
    '--secure-port=0',
    '--leader-elect=false',
    // At the usual 20 calls a second, 1,000 Pods take most of a minute.
    '--kube-api-qps=1000',
    '--kube-api-burst=1000',
    // It creates this folder, by default under /usr/libexec.
    '--flex-volume-plugin-dir=volume-plugins',
  ];
  return startProgram(options.path, args, { ...options, env: { GOGC: '200', ...options.env } });
}
