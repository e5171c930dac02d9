// The protocol of port-forward: for each connection, one stream of data and one for its failure.
import type { Duplex } from 'node:stream';
import { finished } from 'node:stream/promises';
import { onAbort } from '../../../base/abort.js';
import { explain } from '../../../base/errors.js';
import { ignore } from '../../../base/ignore.js';
import { closeGently, splice } from '../../../http/listener/tunnel.js';
import type { RunningPod } from '../containers/running-pod.js';
import { acceptSpdy, acceptWebSocket, isWebSocket, Refusal, type Upgrade } from './upgrades.js';

const SPDY_PROTOCOL = /^portforward\.k8s\.io$/;
/** A channel's number is one byte, and each port takes two. */
const MAX_CHANNEL_PORTS = 127;
/** As containerd does. So a download that its caller has left does not go on. */
const LINGER_MS = 1000;

const isPort = (port: number) => Number.isInteger(port) && port > 0 && port <= 0xffff;

/** Resolves when the Pod has no more to send. */
async function forward(pod: RunningPod, port: number, data: Duplex, failure: Duplex): Promise<void> {
  const sent = (stream: Duplex) => finished(stream, { readable: false }).catch(ignore);
  const report = (error: unknown) =>
    `error forwarding port ${port} to pod ${pod.pod.metadata.name}: ${explain(error)}`;
  failure.resume();
  try {
    const socket = await pod.connect(port);
    // Node takes a reset that comes together with bytes for a plain end. An empty write brings it out.
    socket.once('end', () => socket.writable && socket.writableLength === 0 && socket.write(''));
    splice(data, socket, (open) => {
      // As containerd does, and before the data ends.
      if (open === data && data.writable && socket.errored) failure.write(report(socket.errored));
      closeGently(open, LINGER_MS);
    });
    await sent(data);
    await sent(failure.end());
  } catch (error) {
    await sent(failure.end(report(error)));
    data.destroy();
  }
  failure.destroy();
}

/** Over WebSocket, the ports are named at the start, and each carries one connection. */
function forwardChannels(upgrade: Upgrade, pod: RunningPod): void {
  const ports = upgrade.query.getAll('port').join().split(',').map(Number);
  if (!ports.every(isPort) || ports.length > MAX_CHANNEL_PORTS)
    throw new Refusal(`name from 1 to ${MAX_CHANNEL_PORTS} ports, each from 1 to 65535`);
  acceptWebSocket(upgrade, 2 * ports.length, (open) => {
    const forwards = ports.map((port, index) => {
      const [data, failure] = open.channels.slice(2 * index);
      for (const channel of [data!, failure!]) channel.write(Buffer.of(port & 0xff, port >> 8));
      return forward(pod, port, data!, failure!);
    });
    void Promise.all(forwards).then(() => open.close());
  });
}

export function servePortForward(upgrade: Upgrade, pod: RunningPod): void {
  if (isWebSocket(upgrade)) return forwardChannels(upgrade, pod);
  const halves = new Map<string, Duplex>();
  const { session } = acceptSpdy(upgrade, SPDY_PROTOCOL, (stream, headers) => {
    const [type, port] = [headers.get('streamtype'), Number(headers.get('port'))];
    if (!isPort(port) || (type !== 'data' && type !== 'error')) return void stream.destroy();
    const keyOf = (half: string) => `${half} ${port} ${headers.get('requestid')}`;
    halves.set(keyOf(type), stream);
    const [data, failure] = [halves.get(keyOf('data')), halves.get(keyOf('error'))];
    if (!data || !failure) return;
    for (const half of ['data', 'error']) halves.delete(keyOf(half));
    void forward(pod, port, data, failure);
  });
  upgrade.connection.on(
    'close',
    onAbort(pod.ended, () => session.close()),
  );
}
