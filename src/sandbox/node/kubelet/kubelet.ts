import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { Duplex } from 'node:stream';
import { explain } from '../../../base/errors.js';
import { ignore } from '../../../base/ignore.js';
import type { KeyPair } from '../../../base/pki/authority.js';
import { splitTarget } from '../../../kube/request-target.js';
import type { RunningContainer } from '../containers/container.js';
import type { RunningPod } from '../containers/running-pod.js';
import type { Pods } from '../pods.js';
import { serveLog } from './logs.js';
import { servePortForward } from './port-forward.js';
import { serveCommand } from './remote-command.js';
import { Refusal } from './upgrades.js';

/** A command's arguments come in the URL, and the API server takes that much. */
const MAX_HEAD_BYTES = 1024 * 1024;

function refuse(reason: string): never {
  throw new Refusal(reason);
}

const noRule = (): never =>
  refuse(
    "no container runs in this Pod, because the node of kdevproxy's sandbox is simulated, " +
      'and no rule under "pods" answers this call. The log of kdevproxy gives the rule to add.',
  );

function parse({ url = '' }: IncomingMessage, pods: Pods) {
  const { path, query } = splitTarget(url);
  const [, verb, namespace = '', name = '', containerName = ''] = path.split('/');
  const pod = (): RunningPod => pods.named(namespace, name) ?? refuse("the sandbox's node has no such Pod");
  const container = (): RunningContainer => pod().container(containerName) ?? noRule();
  return { verb, query: new URLSearchParams(query), pod, container };
}

function checkRunning({ process, name }: RunningContainer): void {
  if (process && !process.status.state.running) refuse(`container not found ("${name}")`);
}

async function answer(request: IncomingMessage, response: ServerResponse, pods: Pods): Promise<void> {
  const { verb, query, container } = parse(request, pods);
  if (verb === 'healthz') return void response.end('ok');
  if (verb !== 'containerLogs') refuse("the sandbox's node serves only logs, exec, attach and port-forward");
  const [asked, isPrevious] = [container(), query.get('previous') === 'true'];
  const log = asked.log(isPrevious);
  if (log) return serveLog(log, query, response);
  if (!asked.process) noRule();
  refuse(
    isPrevious
      ? `previous terminated container "${asked.name}" not found`
      : `container "${asked.name}" is waiting to start`,
  );
}

function upgrade(request: IncomingMessage, connection: Duplex, pods: Pods): void {
  const { verb, query, pod, container } = parse(request, pods);
  if (pod().ended.aborted) refuse('the Pod has ended');
  if (verb === 'portForward') {
    if (pod().hasPorts) return servePortForward({ request, connection, query }, pod());
    pod().suggestPorts();
    noRule();
  }
  checkRunning(container());
  const converse =
    verb === 'exec' ? container().exec(query.getAll('command')) : verb === 'attach' && container().attach();
  serveCommand({ request, connection, query }, converse || noRule());
}

/** The side of a kubelet that the API server calls. Gives the function that takes a connection to it. */
export function createKubelet(serving: KeyPair, pods: Pods): (connection: Duplex) => void {
  const server = createServer({ ...serving, maxHeaderSize: MAX_HEAD_BYTES }, (request, response) => {
    answer(request, response, pods).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else response.writeHead(400, { 'Content-Type': 'text/plain' }).end(explain(error));
    });
  });
  // The API server drops its idle connections itself. If we did, one could go just as it is used.
  server.keepAliveTimeout = 0;
  server.on('upgrade', (request, connection, early) => {
    connection.on('error', ignore).unshift(early);
    try {
      upgrade(request, connection, pods);
    } catch (error) {
      const reason = explain(error);
      const headers = `Content-Type: text/plain\r\nContent-Length: ${Buffer.byteLength(reason)}\r\nConnection: close`;
      connection.resume().end(`HTTP/1.1 400 Bad Request\r\n${headers}\r\n\r\n${reason}`);
    }
  });
  return (connection) => void server.emit('connection', connection);
}
