import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import { ignore } from '../../../src/base/ignore.js';
import { Links } from '../../../src/features/network/links.js';
import { afterTest, closeAfterTest } from '../../support/cleanup.js';
import { listenForTest } from '../../support/far-end.js';
import { outcome } from './support.js';

async function pair(): Promise<[Socket, Socket]> {
  const server = createServer({ allowHalfOpen: true });
  const near = connect({ port: await listenForTest(server), host: '127.0.0.1', allowHalfOpen: true });
  const [[far]] = await Promise.all([once(server, 'connection'), once(near, 'connect')]);
  afterTest(() => [near, far].forEach((each) => each.destroy()));
  return [near.on('error', ignore), far.on('error', ignore)];
}

/** `far` is the link's own end towards the server. */
async function linked() {
  const [[client, caller], [far, server]] = [await pair(), await pair()];
  const links = closeAfterTest(new Links());
  links.add(caller, async () => far);
  return { links, client, far, server };
}

const closed = (socket: Socket) => new Promise((resolve) => socket.on('close', resolve));

describe('a link between a caller and what it has dialled', function () {
  this.timeout(20_000);

  for (const [one, other] of [
    ['client', 'server'],
    ['server', 'client'],
  ] as const) {
    it(`carries all that the ${other} sends after the ${one} has finished`, async () => {
      const ends = await linked();
      await once(ends[one].end('first'), 'finish');
      expect(await outcome(ends[other])).to.equal('5 end');
      ends[other].end(Buffer.alloc(8e6));
      expect(await buffer(ends[one])).to.have.length(8e6);
    });

    it(`passes on the ${one}'s reset, after its bytes`, async () => {
      const ends = await linked();
      ends[one].write('half');
      await once(ends[other], 'readable');
      ends[one].resetAndDestroy();
      expect(await outcome(ends[other])).to.equal('4 ECONNRESET');
    });

    it(`passes on the ${one}'s reset that comes together with its bytes`, async () => {
      const ends = await linked();
      ends[one].write('half');
      ends[one].resetAndDestroy();
      expect(await outcome(ends[other])).to.equal('4 ECONNRESET');
    });
  }

  it('delivers what a failed connection had brought, to a reader that is behind', async () => {
    const [client, caller] = await pair();
    const far = new Duplex({ read: ignore, write: (_, __, done) => done() }).on('error', ignore);
    far.push(Buffer.alloc(12e6));
    far.destroy(new Error('lost'));
    closeAfterTest(new Links()).add(caller, async () => far);
    expect(await outcome(client)).to.equal('12000000 ECONNRESET');
  });

  it('stops an endless answer that the caller has left', async () => {
    const { client, server } = await linked();
    const more = () => server.write(Buffer.alloc(65_536), (error) => error || setTimeout(more, 5));
    more();
    await once(client, 'data');
    client.destroy();
    await closed(server);
  });

  it('at its close still sends the last bytes of a caller that has exited', async () => {
    const { links, client, far, server } = await linked();
    // As a slow link would.
    far.cork();
    await new Promise((resolve) => client.end(Buffer.alloc(200_000), () => resolve(client.destroy())));
    const closing = links.close();
    setTimeout(() => far.uncork(), 200);
    expect(await outcome(server)).to.equal('200000 end');
    server.end();
    await closing;
  });
});
