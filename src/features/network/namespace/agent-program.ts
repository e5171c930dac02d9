// Node cannot enter a network namespace, so this program lives in one and hands its parent the sockets.
import type { SendHandle } from 'node:child_process';
import type { Socket } from 'node:net';
import { type Closable, type Order, OWN_SIDE, type Report } from './side.js';

const listeners = new Map<number, Closable>();
const report = (message: Report, handle?: SendHandle, sent = () => {}) =>
  process.send?.(message, handle, {}, sent);

async function obey(order: Order): Promise<unknown> {
  const { id } = order;
  // For a socket that names its server, Node would keep an event listener on both sides for good.
  const accept = (socket: Socket) =>
    report({ id, isAccepted: true }, Object.assign(socket, { server: null }));
  switch (order.type) {
    case 'connect':
      return report({ id }, await OWN_SIDE.connect(order));
    case 'bind': {
      const socket = await OWN_SIDE.bindUdp(order);
      return report({ id }, socket, () => socket.close());
    }
    case 'listen':
      listeners.set(id, await OWN_SIDE.listen(order, accept));
      return report({ id });
    case 'close':
      listeners.get(order.listener)?.close();
      listeners.delete(order.listener);
      return report({ id });
  }
}

process.on('disconnect', () => process.exit());
process.on('message', (order: Order) => {
  obey(order).catch((error: unknown) => report({ id: order.id, failure: String(error) }));
});
report({ id: 0 });
