import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { expect } from 'chai';
import { silentLogger } from '../../../src/base/logger.js';
import { createAuthority } from '../../../src/base/pki/authority.js';
import { connect } from '../../../src/cluster/access.js';
import { SavedLoginWatcher } from '../../../src/cluster/credentials/saved-login.js';
import { resolveRemotes } from '../../../src/cluster/kubeconfig/resolve.js';
import { closeAfterTest, tempFolder } from '../../support/cleanup.js';
import {
  alice,
  bob,
  certificateFields,
  configFor,
  connectTo,
  eventually,
  failureOf,
  save,
  send,
  setEnv,
  startFarEnd,
  steeredPlugin,
} from '../../support/far-end.js';

describe('a login that is saved while the proxy runs', () => {
  for (const [how, write] of Object.entries({
    'by rename': save,
    'in place': (config: object, path: string) => writeFileSync(path, JSON.stringify(config)),
  })) {
    it(`is used without any rejection when it is written ${how}`, async () => {
      const end = await startFarEnd();
      const { kubeconfig, status } = await connectTo(configFor(end.origin));
      for (const token of ['other', 'third']) {
        write(configFor(end.origin, { token }), kubeconfig);
        await eventually(async () => (await status(), end.tokens().includes(token)));
      }
    });
  }

  it('is used at once after a rejection, from a token file too', async () => {
    const end = await startFarEnd();
    const tokenFile = save('first\n');
    const { status } = await connectTo(configFor(end.origin, { tokenFile }));
    await status();
    end.acceptOnly((token) => token === 'second');
    save('second\n', tokenFile);
    expect(await status()).to.equal(200);
  });

  it('can be another certificate, or another kind of login', async () => {
    const end = await startFarEnd();
    const { kubeconfig, status } = await connectTo(configFor(end.origin, certificateFields(alice)));
    await status();
    save(configFor(end.origin, certificateFields(bob)), kubeconfig);
    await eventually(async () => (await status(), end.seen.at(-1)!.client === 'bob'));
    save(configFor(end.origin, steeredPlugin().user), kubeconfig);
    await eventually(async () => (await status(), end.tokens().includes('t1')));
    expect(end.seen.at(-1)!.client).to.equal(undefined);
  });

  it('can come with a new CA, but cannot turn verification off', async () => {
    const renewed = await createAuthority('Renewed CA');
    const end = await startFarEnd({ tls: await renewed.issueServer(['127.0.0.1']) });
    const { kubeconfig, status, log } = await connectTo(configFor(end.origin));
    save(
      configFor(
        end.origin,
        { token: 'b' },
        { 'certificate-authority-data': '', 'insecure-skip-tls-verify': true },
      ),
      kubeconfig,
    );
    await eventually(() => log.join().includes('newly saved login'));
    expect((await failureOf(status())).code).to.equal('UNTRUSTED');
    save(
      configFor(end.origin, { token: 'b' }, { 'certificate-authority-data': btoa(renewed.cert) }),
      kubeconfig,
    );
    await eventually(() => status().catch(() => false));
  });

  it('follows its own context when current-context changes', async () => {
    const end = await startFarEnd();
    const { kubeconfig, status } = await connectTo(configFor(`${end.origin}/east`));
    const config = { ...configFor(`${end.origin}/east`, { token: 'ours' }), 'current-context': 'prod' };
    config.clusters.push({ ...configFor(`${end.origin}/west`).clusters[0]!, name: 'prod' });
    config.users.push({ name: 'prod', user: { token: 'theirs' } });
    config.contexts.push({ name: 'prod', context: { cluster: 'prod', user: 'prod' } });
    save(config, kubeconfig);
    await eventually(async () => (await status(), end.tokens().includes('ours')));
    expect(new Set(end.seen.map(({ url }) => url))).to.deep.equal(new Set(['/east/version']));
    expect(end.tokens()).not.to.include('theirs');
  });

  for (const overridden of [false, true]) {
    it(`is not used when it is for another server${overridden ? ', even under --server' : ''}`, async () => {
      const end = await startFarEnd();
      const tokenFile = save('ours');
      const server = overridden ? `${end.origin}/east` : undefined;
      const { kubeconfig, status, log } = await connectTo(configFor(`${end.origin}/east`, { tokenFile }), {
        server,
      });
      end.acceptOnly(() => false);
      save(configFor(`${end.origin}/west`, { tokenFile }), kubeconfig);
      save('theirs', tokenFile);
      await eventually(async () => (await status(), log.join().includes('now points at')));
      expect(new Set(end.tokens())).to.deep.equal(new Set(['ours']));
      expect(new Set(end.seen.map(({ url }) => url))).to.deep.equal(new Set(['/east/version']));
    });
  }

  it('is not taken from a user of the same name in a new file', async () => {
    const end = await startFarEnd();
    const earlier = join(tempFolder(), 'config');
    setEnv({ KUBECONFIG: `${earlier}:${save(configFor(end.origin))}` });
    const { status, log } = await connectTo('');
    save({ users: [{ name: 'u', user: { token: 'theirs' } }] }, earlier);
    await eventually(() => log.join().includes('now comes from'));
    await status();
    expect(end.tokens()).to.deep.equal(['first']);
  });

  it('stays as it was while the file is broken or gone', async () => {
    const end = await startFarEnd();
    const { kubeconfig, status, log } = await connectTo(configFor(end.origin));
    save('token: "s3cret', kubeconfig);
    await eventually(() => log.join().includes('not valid YAML'));
    rmSync(kubeconfig);
    await eventually(() => log.join().includes('no kubeconfig found'));
    await status();
    expect(end.tokens()).to.deep.equal(['first']);
    expect(log.join()).not.to.include('s3cret');
  });

  it('reaches a copy of the target that has another name and prefix', async () => {
    const end = await startFarEnd();
    const kubeconfig = save(configFor(`${end.origin}/a`));
    const { remotes } = await resolveRemotes({ kubeconfig });
    const { unguardedClient: client } = closeAfterTest(
      await connect({ ...remotes[0]!, context: 'copy', basePath: '/b' }, {}),
    );
    end.acceptOnly((token, { url }) => token === 'second' && url === '/b/version');
    save(configFor(`${end.origin}/a`, { token: 'second' }), kubeconfig);
    expect((await client.send('GET', '/version')).status).to.equal(200);
  });
});

describe('a save in the middle of a look at the files', () => {
  async function following(onSaved = () => {}) {
    const tokenFile = save('first');
    const kubeconfig = save(configFor('https://cluster.test/east', { tokenFile }));
    const { remotes } = await resolveRemotes({ kubeconfig });
    const headers: unknown[] = [];
    const watcher = new SavedLoginWatcher(remotes[0]!, silentLogger, ({ credential }) => {
      headers.push(credential.authorization?.reveal());
      onSaved();
    });
    return { watcher: closeAfterTest(watcher), tokenFile, kubeconfig, headers };
  }

  it('is seen by whoever asks next', async () => {
    let next: Promise<void> | undefined;
    const { watcher, tokenFile, headers } = await following(() => {
      if (next) return;
      save('second', tokenFile);
      next = watcher.look();
    });
    await watcher.look();
    await next;
    expect(headers).to.deep.equal(['Bearer first', 'Bearer second']);
  });

  it("does not bring in another server's token, at whatever moment it comes", async () => {
    for (let turns = 0, isOver = false; !isOver; turns = turns * 2 + 1) {
      const { watcher, tokenFile, kubeconfig, headers } = await following();
      const underWay = watcher.look().then(() => true);
      for (let turn = 0; turn < turns; turn++) await setImmediate();
      isOver = await Promise.race([underWay, Promise.resolve(false)]);
      save(configFor('https://cluster.test/west', { tokenFile }), kubeconfig);
      save('theirs', tokenFile);
      await watcher.look();
      expect(headers).not.to.include('Bearer theirs');
    }
  });
});

describe('a connection', () => {
  it('offers a way in with no credential at all', async () => {
    const end = await startFarEnd();
    const { connection, status } = await connectTo(
      configFor(end.origin, { token: 't', ...certificateFields(alice) }),
    );
    await status();
    await send(connection.anonymous(), 'GET', '/version');
    expect(end.seen.map(({ client }) => client)).to.deep.equal(['alice', undefined]);
    expect(end.tokens()).to.deep.equal(['t', undefined]);
  });

  it('asks for no compression under disable-compression', async () => {
    const end = await startFarEnd();
    for (const disabled of [false, true]) {
      const { connection } = await connectTo(
        configFor(end.origin, undefined, { 'disable-compression': disabled }),
      );
      await send(connection.handler, 'GET', '/version', { headers: ['Accept-Encoding', 'gzip'] });
    }
    expect(end.seen.map(({ headers }) => headers['accept-encoding'])).to.deep.equal(['gzip', undefined]);
  });
});
