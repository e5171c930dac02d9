import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { type Ends, isOwnCaller, procTable, readLsof } from '../../../src/http/listener/own-callers.js';
import { startProxy } from '../../../src/index.js';
import { afterTest, closeAfterTest, tempFolder } from '../../support/cleanup.js';
import { eventually, listenForTest } from '../../support/far-end.js';
import { findProgram } from '../../support/programs.js';
import { scripted, scriptedCluster } from '../../support/proxied.js';

const NOBODY = 65_534;

/** Calls as a user who is not the proxy's. Only root can do that. */
async function statusForAnotherUser(url: string, headers = {}): Promise<number> {
  const script = `process.setuid(${NOBODY}); require('http').get('${url}/api', { headers: ${JSON.stringify(headers)} },
    (answer) => console.log(String(answer.resume().statusCode)))`;
  return Number((await promisify(execFile)(process.execPath, ['-e', script])).stdout);
}

async function connection(listensOn: string, dials = listensOn) {
  const server = createServer({ allowHalfOpen: true });
  const caller = connect(await listenForTest(server, listensOn), dials);
  afterTest(() => caller.destroy());
  const [[accepted]] = await Promise.all([once(server, 'connection'), once(caller, 'connect')]);
  const { localAddress, localPort, remoteAddress, remotePort } = accepted as Socket;
  return { caller, ends: { localAddress, localPort, remoteAddress, remotePort } as Ends };
}

describe('a listener with no token', () => {
  it('refuses another user, also for an upgrade, unless that is allowed', async function () {
    if (process.geteuid?.() !== 0) this.skip();
    const { url, seen } = await scripted();
    expect(await statusForAnotherUser(url)).to.equal(403);
    expect(await statusForAnotherUser(url, { connection: 'upgrade', upgrade: 'websocket' })).to.equal(403);
    expect(seen).to.have.length(0);
    const open = await scripted(undefined, { allowOtherUsers: true });
    expect(await statusForAnotherUser(open.url)).to.equal(200);
  });

  it('lets in each of many callers of our own who come and go at once', async () => {
    const { send } = await scripted();
    const answers = await Promise.all(Array.from({ length: 100 }, () => send('/version')));
    expect(new Set(answers.map(({ status }) => status))).to.deep.equal(new Set([200]));
  });

  it('opens a Unix socket to other users only if they are allowed', async () => {
    const unixSocket = join(tempFolder(), 's');
    const { kubeconfig } = await scriptedCluster();
    closeAfterTest(await startProxy({ kubeconfig, secure: false, unixSocket, allowOtherUsers: true }));
    expect(statSync(unixSocket).mode & 0o777).to.equal(0o666);
  });

  for (const [listensOn, dials] of [['127.0.0.1'], ['::1'], ['127.0.0.1', '::ffff:127.0.0.1']] as const) {
    it(`knows our own caller of ${dials ?? listensOn}, until it has closed its socket`, async () => {
      const { caller, ends } = await connection(listensOn, dials);
      expect(await isOwnCaller(ends)).to.equal(true);
      expect(await isOwnCaller({ ...ends, remoteAddress: '127.0.0.2' })).to.equal(false);
      caller.destroy();
      await eventually(async () => !(await isOwnCaller(ends)));
    });

    it(`knows our own caller of ${dials ?? listensOn} by lsof, as on macOS`, async function () {
      if (!findProgram('lsof')) this.skip();
      const { ends } = await connection(listensOn, dials);
      const isListed = await readLsof();
      expect([isListed(ends, 0), isListed({ ...ends, remotePort: 1 }, 0)]).to.deep.equal([true, false]);
    });
  }

  for (const [whose, uid, inode, isLetIn] of [
    ['our own socket', 1000, 77, true],
    ["root's socket", 0, 77, true],
    ["another user's socket", 1001, 77, false],
    ["a closed socket, which Linux lists as root's", 0, 0, false],
  ] as const) {
    it(`${isLetIn ? 'lets in' : 'refuses'} ${whose}`, () => {
      const row = (ends: string, owner: number, node: number) =>
        `   1: ${ends} 01 00000000:00000000 00:00000000 00000000 ${String(owner).padStart(5)}        0 ${node} 1\n`;
      const text =
        row('0100007F:1F41 0100007F:C350', 1000, 76) + row('0100007F:C350 0100007F:1F41', uid, inode);
      const ends = {
        localAddress: '127.0.0.1',
        localPort: 8001,
        remoteAddress: '127.0.0.1',
        remotePort: 50_000,
      };
      expect(procTable(text, 1)(ends, 1000)).to.equal(isLetIn);
    });
  }
});
