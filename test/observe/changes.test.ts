import { expect } from 'chai';
import { PROTOBUF } from '../../src/kube/protobuf.js';
import { tempFolder } from '../support/cleanup.js';
import { run } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { configMap, configMaps, sandboxProxy } from '../support/proxied.js';
import { direct, newNamespace } from '../support/sandbox.js';
import { followPage, installKind, kubeconfigFor, PATCH_FOR_PROTOBUF } from './support.js';

const east = direct('c-m-east');

describe('the diff of a write', () => {
  async function setUp(options = {}) {
    const namespace = await newNamespace();
    const collection = configMaps(namespace);
    await east.create(collection, configMap('app', { kept: 'same', size: '1' }));
    const { proxy, api, log } = await sandboxProxy({ inspect: true, ...options });
    const page = await followPage(proxy.inspectorUrl!);
    /** Of the last write: its note, or each change as `path before after`. */
    async function lastDiff() {
      const diff = await page.diffOf(proxy.calls(({ method }) => method !== 'GET').at(-1)!);
      return diff.note ?? diff.changes.map(({ path, before, after }) => `${path} ${before} ${after}`);
    }
    return { namespace, collection, path: `${collection}/app`, proxy, api, log, lastDiff };
  }

  for (const accept of ['application/json', PROTOBUF]) {
    it(`compares the first write to an object with what was there, in ${accept}`, async () => {
      const { api, path, lastDiff } = await setUp();
      await api.send('PATCH', path, { data: { size: '2' } }, { ...PATCH_FOR_PROTOBUF, accept });
      expect(await lastDiff()).to.deep.equal(['data.size "1" "2"']);
    });
  }

  it('falls back on the last write, or says why there is no diff, if you may not get the object', async () => {
    const { api, path, lastDiff } = await setUp({
      kubeconfig: await kubeconfigFor('', 'configmaps', ['patch']),
    });
    await api.patch(path, { data: { size: '2' } });
    expect(await lastDiff()).to.match(/^The object could not be read before this write/);
    await api.patch(path, { data: { size: '3' } });
    expect(await lastDiff()).to.deep.equal(['data.size "2" "3"']);
  });

  it('leaves out what someone else wrote in between', async () => {
    const { api, path, lastDiff } = await setUp();
    await api.patch(path, { data: { size: '2' } });
    await east.patch(path, { data: { foreign: 'x' } });
    await api.patch(path, { data: { size: '3' } });
    expect(await lastDiff()).to.deep.equal(['data.size "2" "3"']);
  });

  it("does not blame a write that changes nothing for someone else's", async () => {
    const { api, path, lastDiff } = await setUp();
    await api.patch(path, { data: { size: '2' } });
    await east.patch(`${path}?fieldManager=colleague`, { data: { foreign: 'x' } });
    await api.patch(path, { data: { size: '2' } });
    expect(await lastDiff()).to.deep.equal([]);
  });

  for (const [accept, expected] of [
    ['application/json', ['metadata.finalizers[0] "example.com/held" undefined']],
    [PROTOBUF, 'The last finalizer is removed, so the object is deleted.'],
  ] as const) {
    it(`shows the removal of the last finalizer, in ${accept}`, async () => {
      const { api, path, lastDiff } = await setUp();
      await east.patch(path, { metadata: { finalizers: ['example.com/held'] } });
      await east.delete(path);
      await api.get(path);
      await api.send('PATCH', path, { metadata: { finalizers: null } }, { ...PATCH_FOR_PROTOBUF, accept });
      expect(await lastDiff()).to.deep.equal(expected);
    });
  }

  for (const [title, query, options] of [
    ['asked for', '?dryRun=All', {}],
    ['forced', '', { dryRun: true }],
  ] as const) {
    it(`compares each dry run with what is stored, when it is ${title}`, async () => {
      const { api, path, lastDiff } = await setUp(options);
      const asGoSends = { ...PATCH_FOR_PROTOBUF, accept: `${PROTOBUF},application/json` };
      for (const size of ['2', '3']) {
        await api.send('PATCH', path + query, { data: { size } }, asGoSends);
        expect(await lastDiff()).to.deep.equal([`data.size "1" "${size}"`]);
      }
    });
  }

  it("tells kubectl's dry runs of a delete and of a scale from real ones", async function () {
    const program = needProgram(this, 'kubectl');
    const { namespace, proxy, log, lastDiff } = await setUp();
    const kubectl = (args: string) =>
      run(program, ['-n', namespace, `--cache-dir=${tempFolder()}`, ...args.split(' ')], { env: proxy.env });

    await kubectl('delete configmap app --dry-run=server');
    expect(proxy.calls({ verb: 'delete' })[0]).to.include({ dryRun: true, status: 200 });
    expect(await lastDiff()).to.equal('The object would have been deleted.');
    expect(log.find((line) => line.includes(' delete '))).to.match(/\(dry run\) \[kubectl\/v[^\s\]]+\]$/);

    await kubectl('create deployment web --image=web');
    await kubectl('scale deployment web --replicas=3 --dry-run=server');
    expect(await lastDiff()).to.deep.equal(['spec.replicas 1 3']);
  });

  it('tells a dry run of an eviction, as `kubectl drain` sends it, from a real one', async () => {
    const { namespace, proxy, api } = await setUp();
    const pods = `/api/v1/namespaces/${namespace}/pods`;
    const metadata = { name: 'web' };
    await east.create(pods, { metadata, spec: { containers: [{ name: 'web', image: 'web' }] } });
    for (const deleteOptions of [{ dryRun: ['All'] }, {}])
      await api.create(`${pods}/web/eviction`, {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata,
        deleteOptions,
      });
    expect(proxy.calls({ status: 201 }).map(({ dryRun }) => dryRun)).to.deep.equal([true, false]);
  });

  it('keeps every digit of a large integer', async () => {
    const { namespace, api, lastDiff } = await setUp();
    const { collection, object } = await installKind('Counter', namespace);
    await api.create(collection, { ...object, spec: { count: 2 ** 53 } });
    const body = '{"spec":{"count":9007199254740993}}';
    await api.send('PATCH', `${collection}/one`, Buffer.from(body), {
      'content-type': 'application/merge-patch+json',
    });
    expect(await lastDiff()).to.deep.equal(['spec.count 9007199254740992 9007199254740993']);
  });

  it('shows the fields of a kind that only has "secret" in its name', async () => {
    const { namespace, api, lastDiff } = await setUp();
    const { collection, object } = await installKind('SecretStore', namespace);
    await api.create(collection, { ...object, spec: { region: 'north' } });
    await api.patch(`${collection}/one`, { spec: { region: 'south' } });
    expect(await lastDiff()).to.deep.equal(['spec.region "north" "south"']);
  });
});
