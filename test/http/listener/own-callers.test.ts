import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { rowsIn } from '../../../src/base/sockets.js';
import { type Ends, inLsof, isOwnCaller } from '../../../src/http/listener/own-callers.js';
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
      const owners = await Promise.all([inLsof(ends), inLsof({ ...ends, remotePort: 1 })]);
      expect(owners).to.deep.equal([process.geteuid?.(), undefined]);
    });
  }

  it("reads a socket's user, and does not take a closed socket for root's", () => {
    const row = (port: string, uid: number, inode: number) =>
      `   1: 0100007F:${port} 0100007F:1F41 05 00000000:00000000 00:00000000 00000000  ${uid}        0 ${inode} 1\n`;
    const rows = rowsIn(row('C350', 1001, 76) + row('C351', 0, 0) + row('C352', 0, 77));
    expect(rows.map(({ ends, uid }) => [ends, uid])).to.deep.equal([
      ['0100007F:C350 0100007F:1F41', 1001],
      ['0100007F:C352 0100007F:1F41', 0],
    ]);
  });
});
