import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import { expect } from 'chai';
import { Feed } from '../../src/observe/page/feed.js';
import { Streams } from '../../src/observe/page/streams.js';
import { listenForTest } from '../support/far-end.js';
import { configMap, configMaps, plainClient, sandboxProxy, scripted } from '../support/proxied.js';
import { newNamespace } from '../support/sandbox.js';
import { followPage, PATCH_FOR_PROTOBUF } from './support.js';

describe("the live page's server", () => {
  it('is off unless asked for', async () => {
    expect((await scripted()).proxy.inspectorUrl).to.equal(undefined);
    expect((await scripted(undefined, { inspect: false, inspectPort: 0 })).proxy.inspectorUrl).to.equal(
      undefined,
    );
  });

  it('has a loopback port of its own, and answers nothing without the key', async () => {
    const { proxy, url } = await scripted(undefined, { inspectPort: 0 });
    const { origin, hostname, search } = new URL(proxy.inspectorUrl!);
    const other = new URL((await scripted(undefined, { inspect: true })).proxy.inspectorUrl!);
    expect(hostname).to.equal('127.0.0.1');
    expect(origin).not.to.equal(url);
    const { send } = plainClient(origin);
    for (const path of ['/', '/main.js', '/style.css', '/events', '/nothing']) {
      for (const query of ['', '?key=', other.search, `${search}0`, `?key=${'%C3%A9'.repeat(32)}`])
        expect((await send(path + query)).status, path + query).to.equal(401);
    }
    for (const path of ['/', '/main.js', '/style.css'])
      expect((await send(path + search)).status).to.equal(200);
    expect((await send(`/${search}`, { headers: { host: 'localhost:1' } })).status).to.equal(200);
    expect((await send(`/${search}`, { headers: { host: 'site.example' } })).status).to.equal(403);
    expect((await send(`/${search}`, { method: 'POST' })).status).to.equal(405);
    expect((await send(`/../../package.json${search}`)).status).to.equal(404);
    expect(proxy.calls()).to.deep.equal([]);
  });

  it('names the flag when its port is taken', async () => {
    const inspectPort = await listenForTest(createServer());
    const error = await scripted(undefined, { inspectPort }).catch((thrown) => thrown);
    expect(error).to.include({ code: 'LISTEN_FAILED' });
    expect(error.hint).to.include('--inspect-port');
  });

  it('gives each protobuf write its own diff, however fast the next one follows', async () => {
    const namespace = await newNamespace();
    const { proxy, api } = await sandboxProxy({ inspect: true });
    await api.create(configMaps(namespace), configMap('one', { count: '0' }));
    for (let count = 1; count <= 10; count++)
      await api.send(
        'PATCH',
        `${configMaps(namespace)}/one`,
        { data: { count: `${count}` } },
        PATCH_FOR_PROTOBUF,
      );
    const page = await followPage(proxy.inspectorUrl!);
    expect(proxy.calls()).to.have.length(11);
    for (const [index, call] of proxy.calls({ verb: 'patch' }).entries()) {
      expect(await page.diffOf(call)).to.deep.equal({
        changes: [{ path: 'data.count', type: 'changed', before: `"${index}"`, after: `"${index + 1}"` }],
        isNew: false,
        omitted: 0,
        previousId: call.id - 1,
      });
    }
  });

  it('shows a write to /scale as a change to its object', async () => {
    const deployments = `/apis/apps/v1/namespaces/${await newNamespace()}/deployments`;
    const { proxy, api } = await sandboxProxy({ inspect: true });
    const labels = { app: 'web' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web' }] } };
    await api.create(deployments, {
      metadata: { name: 'web' },
      spec: { selector: { matchLabels: labels }, template },
    });
    await api.patch(`${deployments}/web/scale`, { spec: { replicas: 3 } });
    const { changes } = await (await followPage(proxy.inspectorUrl!)).diffOf(proxy.calls()[1]!);
    expect(changes).to.deep.equal([{ path: 'spec.replicas', type: 'changed', before: '1', after: '3' }]);
  });

  it('lets a write through though reads hang, and says so when it stops', async () => {
    const { proxy, server, send, seen } = await scripted(
      ({ method }, response) => method === 'PUT' && response.end('k8s'),
      { inspect: true },
    );
    const page = await followPage(proxy.inspectorUrl!);
    expect((await send('/api/v1/nodes/a', { method: 'PUT' })).status).to.equal(200);
    if (seen.length < 3) await once(server, 'request');
    await proxy.close();
    expect(await page.diffOf({ id: 1 })).to.deep.equal({
      note: 'The proxy stopped before the object was read back.',
    });
    expect(page.latest('permissions')).to.deep.equal([
      { verb: 'update', group: '', resource: 'nodes', namespace: '' },
    ]);
  });

  describe('under a flood', () => {
    const call = (id: number): any => ({ id, status: 200, durationMs: 1, path: 'x'.repeat(1000) });
    const newFeed = () => new Feed({ clusters: [], guards: [] }, () => []);

    it('keeps a bounded number of calls and diffs, and reads push out no write', async () => {
      const feed = newFeed();
      const diff = {
        changes: [{ path: 'a', type: 'added' as const, after: 'x'.repeat(100_000) }],
        isNew: false,
        omitted: 0,
        previousId: undefined,
      };
      for (let id = 1; id <= 4000; id++) feed.addCall(call(id), 'write', Promise.resolve(diff));
      for (let id = 4001; id <= 50_000; id++) feed.addCall(call(id), 'read', undefined);
      await Promise.resolve();
      const { entries, callCount } = feed.newReader()(false)!.update as any;
      const ids = (kind: string) =>
        entries.filter((entry: any) => entry.kind === kind).map((entry: any) => entry.call.id);
      expect(callCount).to.equal(50_000);
      expect(ids('write')).to.have.length(3000).and.include(4000);
      expect(ids('read')).to.have.length(2000).and.include(50_000);
      expect(entries.filter(({ type }: any) => type === 'diff')).to.have.length(83);
    });

    it('queues nothing more for a page that has stopped reading, and holds no more than four', async () => {
      const feed = newFeed();
      const streams = new Streams();
      const responses: ServerResponse[] = [];
      const reads: number[] = [];
      let ticked = () => {};
      const server = createServer((_, response) => {
        const index = responses.push(response) - 1;
        const read = feed.newReader();
        streams.add(response, () => {
          reads[index] = (reads[index] ?? 0) + 1;
          if (index > 0) ticked();
          // More than the sockets' buffers take.
          return index === 0
            ? { position: '', update: { entries: [], callCount: 0, watches: Array(30_000).fill(call(1)) } }
            : read(false);
        });
      });
      const { open } = plainClient(`http://127.0.0.1:${await listenForTest(server)}`);
      (await open('/')).on('error', () => {});
      (await open('/')).on('error', () => {}).resume();
      for (let tick = 0; tick < 3; tick++) await new Promise<void>((resolve) => (ticked = resolve));
      expect(reads[0]).to.equal(1);

      for (let count = 0; count < 4; count++) (await open('/')).on('error', () => {});
      expect(responses.map(({ writableEnded }) => writableEnded)).to.deep.equal([
        ...Array(4).fill(false),
        true,
        true,
      ]);
    });
  });
});
