import { once } from 'node:events';
import { gzipSync } from 'node:zlib';
import { expect } from 'chai';
import { PROTOBUF } from '../../src/kube/protobuf.js';
import { keptLog } from '../support/log.js';
import { configMap, configMaps, sandboxProxy, scripted } from '../support/proxied.js';
import { newNamespace, sharedSandbox } from '../support/sandbox.js';
import { followPage } from './support.js';

const CALL = /^\w+ c-m-east /;

describe('the call log', () => {
  async function work(debug: boolean) {
    const namespace = await newNamespace();
    const log = keptLog({ debug });
    const { proxy, api } = await sandboxProxy({ logger: log.logger });
    const leases = `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
    await api.create(configMaps(namespace), configMap('one'));
    await api.get(`${configMaps(namespace)}/one`);
    await api.get(`${configMaps(namespace)}/two`);
    await api.patch(`${configMaps(namespace)}/one?dryRun=All`, { data: { a: 'b' } });
    await api.create(leases, { metadata: { name: 'lock' } });
    await api.patch(`${leases}/lock`, { spec: { holderIdentity: 'me' } });
    await api.patch(`${leases}/lock`, { metadata: { resourceVersion: '1' } });
    await api.delete(`${configMaps(namespace)}/one`);
    await proxy.close();
    return { log, calls: log.matching(CALL).map((line) => line.replace(namespace, 'NS')) };
  }

  it('has a line for each write and each failure, and a summary', async () => {
    const { log, calls } = await work(false);
    expect(calls).to.deep.equal([
      'info c-m-east create configmaps NS/one 201 TIME [test-client]',
      'info c-m-east get configmaps NS/two 404 TIME [test-client]',
      'info c-m-east patch configmaps NS/one 200 TIME (dry run) [test-client]',
      'info c-m-east create leases.coordination.k8s.io NS/lock 201 TIME [test-client]',
      'info c-m-east patch leases.coordination.k8s.io NS/lock 409 TIME [test-client]',
      'info c-m-east delete configmaps NS/one 200 TIME [test-client]',
    ]);
    expect(log.levelled.slice(-3)).to.deep.equal([
      'info summary of calls: 8 (2 failed)',
      'info   configmaps                  create 1, get 2 (1 failed), patch 1, delete 1',
      'info   leases.coordination.k8s.io  create 1, patch 2 (1 failed)',
    ]);
  });

  it('shows reads and Lease renewals at the debug level', async () => {
    const { calls } = await work(true);
    expect(calls.filter((line) => line.startsWith('debug'))).to.deep.equal([
      'debug c-m-east get configmaps NS/one 200 TIME [test-client]',
      'debug c-m-east patch leases.coordination.k8s.io NS/lock 200 TIME [test-client]',
    ]);
  });

  it('says why a call failed, in JSON or protobuf, each time', async () => {
    const { logger, matching } = keptLog();
    const { api } = await sandboxProxy({ logger, keepCalls: 0 });
    const accepts = Array.from({ length: 8 }, (_, index) => (index % 2 ? PROTOBUF : 'application/json'));
    for (const accept of accepts) await api.get(`${configMaps('default')}?fieldSelector=a%3Db`, { accept });
    expect(matching(CALL)).to.have.length(8);
    for (const line of matching(CALL))
      expect(line).to.match(
        /^warn c-m-east list configmaps in default 400 TIME: .*(field label not supported|not a known field selector)/,
      );
  });

  it("shows the proxy's own refusals, and a call that its caller gave up", async () => {
    const { logger, matching } = keptLog();
    const { proxy, server, send, start } = await scripted(() => {}, { logger, readOnly: true });
    await send('/api/v1/nodes/a', { method: 'DELETE' });
    const leaving = start('/api/v1/nodes/b').end();
    await once(server, 'request');
    const left = proxy.nextCall();
    leaving.destroy();
    expect(await left).to.include({ name: 'b', status: 0 });
    const [refused, abandoned] = matching(/ nodes /);
    expect(refused).to.match(/^warn \S+ delete nodes a 403 TIME: --read-only/);
    expect(abandoned).to.match(/^info \S+ get nodes b no answer TIME$/);
  });

  it('reads a failure that is gzipped and comes in pieces, and passes it on unchanged', async () => {
    const body = gzipSync(JSON.stringify({ kind: 'Status', message: 'the webhook said no' }));
    let finish = () => {};
    const { proxy, open } = await scripted((_, response) => {
      response.writeHead(400, { 'content-encoding': 'gzip' }).write(body.subarray(0, 10));
      finish = () => response.end(body.subarray(10));
    });
    const answer = await open('/api/v1/pods');
    finish();
    expect(Buffer.concat(await answer.toArray())).to.deep.equal(body);
    expect(proxy.calls()[0]).to.include({ status: 400, error: 'the webhook said no' });
  });

  it('lets no name or message drive the terminal, whatever the logger', async () => {
    const { logger, lines } = keptLog({ debug: true });
    const message = 'no\x1b]0;title\x07\x9b2J\u202e\r';
    const { proxy, send } = await scripted(
      (_, response) => response.writeHead(500).end(JSON.stringify({ kind: 'Status', message })),
      { logger },
    );
    for (let count = 0; count < 50; count++) await send('/api/v1/no%1Bdes/a%1B%5B31m%0Ab', { method: 'PUT' });
    await proxy.close();
    const text = lines.join(' ');
    expect(text)
      .to.include(String.raw`a\u001b[31m\u000ab 500`)
      .and.include('write loop');
    expect(text).not.to.match(/[\p{Cc}\u202e]/u);
  });

  it('does not warn when a client finds out that the server lacks WatchList', async () => {
    const { logger, matching } = keptLog();
    const { send } = await scripted((_, response) => response.writeHead(422).end(), { logger });
    await send('/api/v1/pods?watch=true&sendInitialEvents=true');
    await send('/api/v1/nodes?watch=true');
    expect(matching(/ 422 /).map((line) => line.split(' ')[3])).to.deep.equal(['nodes']);
  });

  it('tells of an outage when it begins and ends, and not for each call', async () => {
    const { logger, matching } = keptLog();
    const { api } = await sandboxProxy({ logger, keepCalls: 0 });
    const sandbox = await sharedSandbox();
    const read = (name: string) => api.get(`/api/v1/namespaces/${name}`);
    await read('default');
    await sandbox.stopFront();
    for (let count = 0; count < 20; count++) await read(`n${count}`);
    await sandbox.startFront();
    await read('default');
    expect(matching(/ 502 /).length).to.be.within(1, 2);
    expect(matching(/again/)).to.deep.equal(['info c-m-east answers again, after 20 failed calls']);
  });

  it('sees the 410 that ends a gzipped streamed list, and the diff of the next write', async () => {
    const map = (resourceVersion: string) => ({
      metadata: { name: 'app', resourceVersion },
      data: { resourceVersion },
    });
    const events = [
      { type: 'ADDED', object: map('1') },
      { type: 'ERROR', object: { kind: 'Status', code: 410, message: 'too old resource version' } },
    ];
    const { logger, matching } = keptLog();
    const { proxy, send } = await scripted(
      ({ method, url }, response) => {
        if (!url!.includes('watch')) return response.end(JSON.stringify(map(method === 'GET' ? '1' : '2')));
        response.writeHead(200, { 'content-type': 'application/json', 'content-encoding': 'gzip' });
        for (const event of events) response.write(gzipSync(`${JSON.stringify(event)}\n`));
        return response.end();
      },
      { logger, inspect: true },
    );
    const page = await followPage(proxy.inspectorUrl!);
    await send(`${configMaps('a')}?watch=true&sendInitialEvents=true`);
    await page.until(() => page.entries().some((entry) => entry.call?.status === 410));
    expect(matching(/ended with 410: too old/)).to.have.length(1);
    await send(`${configMaps('a')}/app`, { method: 'PUT' }, '{}');
    expect((await page.diffOf(proxy.calls().at(-1)!)).changes).to.deep.equal([
      { path: 'data.resourceVersion', type: 'changed', before: '"1"', after: '"2"' },
    ]);
  });

  it('keeps the summary brief', async () => {
    const { logger, levelled } = keptLog();
    const { proxy, send } = await scripted(undefined, { logger });
    for (let index = 0; index < 30; index++) await send(`/api/v1/kind${index}`);
    await proxy.close();
    expect(levelled.at(-14)).to.equal('info summary of calls: 30');
    expect(levelled.at(-1)).to.equal('info   18 more resources: 18');
  });
});
