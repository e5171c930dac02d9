import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { WebSocket, WebSocketServer } from 'ws';
import { messageBytes, textFrameHead } from '../../src/kube/websocket.js';
import { afterTest } from '../support/cleanup.js';

/** At each edge of the three ways to state a length. */
const LENGTHS = [0, 1, 125, 126, 127, 65_535, 65_536, 200_000];
const MESSAGES = LENGTHS.map((length, index) => Buffer.alloc(length, `message ${index}, `));

/** The bytes that a real server writes for what `send` does. */
async function onTheWire(send: (socket: WebSocket) => void): Promise<Buffer> {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 }).on('connection', (socket) =>
    socket.once('message', () => (send(socket), socket.close())),
  );
  afterTest(() => server.close());
  await once(server, 'listening');
  const client = new WebSocket(`ws://127.0.0.1:${(server.address() as AddressInfo).port}`);
  const chunks: Buffer[] = [];
  client.on('upgrade', ({ socket }) =>
    client.on('open', () => {
      socket.on('data', (chunk) => chunks.push(Buffer.from(chunk)));
      client.send('go');
    }),
  );
  await once(client, 'close');
  return Buffer.concat(chunks);
}

describe("a WebSocket's frames", () => {
  it('are written as a real server writes them', async () => {
    const sent = await onTheWire((socket) => MESSAGES.forEach((text) => socket.send(text.toString())));
    const ours = Buffer.concat(MESSAGES.flatMap((text) => [textFrameHead(text.length), text]));
    expect(sent.subarray(0, ours.length).equals(ours)).to.equal(true);
  });

  it('give their messages and nothing else, wherever the bytes are cut', async () => {
    const sent = await onTheWire((socket) => {
      for (const text of MESSAGES) {
        socket.send(text.subarray(0, 1), { fin: false });
        socket.ping('between two fragments');
        socket.send(text.subarray(1));
      }
    });
    const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 4 }), fc.integer({ min: 1, max: 70_000 })));
    const property = fc.property(sizes, (cuts) => {
      const heard: Buffer[] = [];
      const feed = messageBytes((bytes) => heard.push(bytes));
      let rest = sent;
      for (const size of [...cuts, Infinity]) {
        feed(rest.subarray(0, size));
        rest = rest.subarray(size);
      }
      return Buffer.concat(heard).equals(Buffer.concat(MESSAGES));
    });
    fc.assert(property, { seed: 1, numRuns: 200 });

    const heard: Buffer[] = [];
    const feed = messageBytes((bytes) => heard.push(bytes));
    for (const byte of sent.subarray(0, 70_000)) feed(Buffer.of(byte));
    feed(sent.subarray(70_000));
    expect(Buffer.concat(heard).equals(Buffer.concat(MESSAGES))).to.equal(true);
  });
});
