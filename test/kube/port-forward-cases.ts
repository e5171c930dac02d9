import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import type { Duplex } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { expect } from 'chai';
import { listenOnLoopback } from '../../src/base/loopback.js';
import { poll } from '../../src/base/waiting.js';
import type { Handler } from '../../src/kube/handler.js';
import { PortForwarder } from '../../src/kube/port-forward.js';
import { afterRun, afterTest, closeAfterTest } from '../support/cleanup.js';
import { sparePort } from '../support/ports.js';

export const POD = { namespace: 'default', name: 'talker' };

export type Ports = Awaited<ReturnType<typeof startApplication>>;

/** What the Pod runs, by its ports on 127.0.0.1. */
export async function startApplication() {
  const echo = createServer({ allowHalfOpen: true }, (socket) => socket.on('error', () => {}).pipe(socket));
  const greeter = createServer((socket) =>
    socket
      .on('error', () => {})
      .resume()
      .end('hello'),
  );
  afterRun(() => [echo, greeter].forEach((server) => server.close()));
  return {
    echo: await listenOnLoopback(echo),
    greeter: await listenOnLoopback(greeter),
    closed: await sparePort(),
  };
}

const digest = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');
const failureOf = async (connection: Duplex) => (await once(connection.resume(), 'error'))[0].message;

/** What must hold with any server. `reach` gives the way to it. */
export function holdsAsPortForwardClient(ports: () => Ports, reach: () => Promise<Handler>): void {
  async function start() {
    const [next, tunnels] = [await reach(), [] as Duplex[]];
    const forwarder = new PortForwarder(async (request) => {
      const response = await next(request);
      if (response.tunnel) tunnels.push(response.tunnel);
      return response;
    });
    closeAfterTest(forwarder);
    return { tunnels, connect: (name: keyof Ports) => forwarder.connect(POD, ports()[name]) };
  }

  it('carries many connections whole on one session, with half-closes', async () => {
    const { connect, tunnels } = await start();
    const sent = Array.from({ length: 12 }, (_, index) => randomBytes(index * 60_000));
    const echoed = await Promise.all(sent.map(async (bytes) => buffer((await connect('echo')).end(bytes))));
    expect(echoed.map(digest)).to.eql(sent.map(digest));
    expect(tunnels).to.have.length(1);
  });

  it('hears a server that speaks first and hangs up, and keeps the session', async () => {
    const { connect, tunnels } = await start();
    for (let round = 0; round < 3; round++) expect(await text(await connect('greeter'))).to.equal('hello');
    expect(tunnels).to.have.length(1);
  });

  it('fails only the connection to a closed port', async () => {
    const { connect } = await start();
    const [open, refused] = [await connect('echo'), await connect('closed')];
    refused.write('early');
    expect(await failureOf(refused)).to.match(/^error forwarding port \d+ to pod/);
    expect(await text(open.end('still'))).to.equal('still');
    expect(await text((await connect('echo')).end('next'))).to.equal('next');
  });

  it('goes on after bytes that came too late for their connections', async () => {
    const { connect } = await start();
    for (let round = 0; round < 6; round++) {
      const late = await connect('greeter');
      late.on('data', () => Array.from({ length: 20 }, () => late.write('late')));
      await once(late, 'end');
      late.destroy();
    }
    for (let round = 0; round < 6; round++)
      expect(await text((await connect('echo')).end('next'))).to.equal('next');
  });

  it('answers on one connection while another is left unread', async () => {
    const { connect } = await start();
    const [unread, other] = [await connect('echo'), await connect('echo')];
    await new Promise((resolve) => unread.write(Buffer.alloc(4e6), resolve));
    await poll(() => unread.bytesRead === 4e6, { pauseMs: 10, timeoutMs: 20_000 });
    expect(unread.bytesRead).to.equal(4e6);
    expect(await text(other.end('beside'))).to.equal('beside');
  });

  it('closes a connection that the Pod has finished with, so that a writer learns of it', async () => {
    const { connect } = await start();
    await once((await connect('greeter')).resume(), 'close', { signal: AbortSignal.timeout(20_000) });
  });

  it('leaves a session that has been silent, as after a sleep', async () => {
    const { connect, tunnels } = await start();
    expect(await text((await connect('echo')).end('before'))).to.equal('before');
    const { now } = Date;
    afterTest(() => (Date.now = now));
    Date.now = () => now() + 60_000;
    expect(await text((await connect('echo')).end('after'))).to.equal('after');
    expect(tunnels).to.have.length(2);
  });

  it('fails the connections of a lost session, and opens another', async () => {
    const { connect, tunnels } = await start();
    const failure = failureOf(await connect('echo'));
    tunnels[0]!.destroy();
    expect(await failure).to.equal('the port-forward to the Pod was lost');
    expect(await text((await connect('echo')).end('again'))).to.equal('again');
  });
}
