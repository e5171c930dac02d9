import { once } from 'node:events';
import { connect } from 'node:http2';
import { expect } from 'chai';
import { silentLogger } from '../../../src/base/logger.js';
import { http2Server } from '../../../src/http/listener/http2.js';
import { listen } from '../../../src/http/listener/listen.js';
import { closeAfterTest } from '../../support/cleanup.js';

const WATCHES = Array.from({ length: 200 }, (_, index) => `/api/v1/namespaces/n${index}/pods?watch=true`);
const LEASE = '/apis/coordination.k8s.io/v1/namespaces/default/leases/leader';

/** `handled` has the targets in the order in which the listener passed them on. */
async function connected() {
  const handled: string[] = [];
  async function handler({ target }) {
    handled.push(target);
    return { status: 200, headers: [], body: Buffer.from('{}') };
  }
  const server = http2Server({ handler, admission: () => undefined });
  const { address } = closeAfterTest(await listen(server, { host: '127.0.0.1', port: 0 }, silentLogger));
  const session = connect(`http://${address}`).on('error', () => {});
  await once(session, 'remoteSettings');
  const send = (path: string) => session.request({ ':path': path }).on('error', () => {});
  return { handled, send };
}

const answered = (streams) => Promise.all(streams.map((stream) => once(stream, 'response')));

describe('a burst of watches on one HTTP/2 connection', () => {
  it('goes on whole and in order', async () => {
    const { handled, send } = await connected();
    await answered([...WATCHES, LEASE].map(send));
    expect(handled).to.deep.equal([...WATCHES, LEASE]);
  });
});
