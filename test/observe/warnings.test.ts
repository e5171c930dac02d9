import { expect } from 'chai';
import { parseRequestInfo } from '../../src/kube/request-info.js';
import { observe } from '../../src/observe/calls/observation.js';
import { Warnings } from '../../src/observe/log/warnings.js';
import { keptLog } from '../support/log.js';
import { configMap, configMaps, sandboxProxy } from '../support/proxied.js';
import { direct, newNamespace, sharedSandbox } from '../support/sandbox.js';
import { PATCH_FOR_PROTOBUF } from './support.js';

async function repeat(times: number, step: (count: number) => Promise<unknown>) {
  for (let count = 0; count < times; count++) await step(count);
}

describe('warnings', () => {
  async function setUp(options = {}) {
    const namespace = await newNamespace();
    await direct('c-m-east').create(configMaps(namespace), configMap('busy', { steady: 'x' }));
    const { logger, matching } = keptLog();
    const { proxy, api } = await sandboxProxy({ logger, keepCalls: 0, ...options });
    async function warnings(pattern = /^warn (?!c-m-east \w+ \S+ \S+ \d+ )/) {
      await proxy.close();
      return matching(pattern).map((line) => line.replace(namespace, 'NS').replace(/in \d+ s/, 'in N s'));
    }
    /** What the proxy itself asked about the namespace's objects. */
    const ownReads = async () =>
      (await sharedSandbox())
        .auditEvents('c-m-east')
        .filter(
          ({ stage, userAgent, objectRef }) =>
            stage === 'RequestReceived' && userAgent === 'kdevproxy' && objectRef?.namespace === namespace,
        );
    return { namespace, api, path: `${configMaps(namespace)}/busy`, warnings, ownReads };
  }

  it('name a looping object and its changing fields, once', async () => {
    const { api, path, warnings, ownReads } = await setUp();
    await repeat(110, (count) =>
      api.patch(path, {
        metadata: { annotations: { 'example.com/at': `t${count}` } },
        data: { count: `${count}` },
      }),
    );
    expect(await warnings()).to.deep.equal([
      'warn write loop on configmaps NS/busy in c-m-east: 50 writes in N s. Fields that keep changing: metadata.annotations["example.com/at"], data.count',
    ]);
    expect(await ownReads()).to.deep.equal([]);
  });

  it('read protobuf back only once a loop is suspected, and only until it is reported', async () => {
    const { api, path, warnings, ownReads } = await setUp();
    const write = (count: number) =>
      api.send('PATCH', path, { data: { count: `${count}` } }, PATCH_FOR_PROTOBUF);
    await repeat(39, write);
    expect(await ownReads()).to.deep.equal([]);
    await repeat(41, write);
    expect(await warnings()).to.deep.equal([
      'warn write loop on configmaps NS/busy in c-m-east: 50 writes in N s. Fields that keep changing: data.count',
    ]);
    expect(await ownReads()).to.have.length(11);
  });

  it('tell writes that change nothing, and an object that comes and goes', async () => {
    const { namespace, api, path, warnings } = await setUp();
    await repeat(50, () => api.patch(path, { data: { steady: 'x' } }));
    await repeat(25, async () => {
      await api.create(configMaps(namespace), configMap('brief'));
      await api.delete(`${configMaps(namespace)}/brief`);
    });
    expect(await warnings()).to.deep.equal([
      'warn write loop on configmaps NS/busy in c-m-east: 50 writes in N s. No field changes, so compare before you write.',
      'warn write loop on configmaps NS/brief in c-m-east: 50 writes in N s. It is created and deleted over and over.',
    ]);
  });

  it('leave leader election alone, by Lease or by annotation', async () => {
    const { namespace, api, path, warnings } = await setUp();
    const leases = `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
    await api.create(leases, { metadata: { name: 'lock' } });
    await repeat(60, async (count) => {
      await api.patch(`${leases}/lock`, { spec: { leaseTransitions: count } });
      await api.patch(path, {
        metadata: { annotations: { 'control-plane.alpha.kubernetes.io/leader': `${count}` } },
      });
    });
    await repeat(12, () => api.patch(`${leases}/lock`, { metadata: { resourceVersion: '1' } }));
    expect(await warnings()).to.deep.equal([]);
  });

  it('tell of repeated conflicts and of throttling, once each', async () => {
    const { api, path, warnings } = await setUp({ fault: 'status=429,verb=get' });
    await repeat(25, () => api.patch(path, { metadata: { resourceVersion: '1' } }));
    await repeat(12, () => api.get(path));
    expect(await warnings(/conflicts|throttling|loop/)).to.deep.equal([
      'warn repeated conflicts on configmaps NS/busy in c-m-east: 10 writes refused in N s. Another writer is changing it, or the operator writes from a stale copy.',
      'warn c-m-east is throttling calls: 5 answers of 429 in N s. Make fewer calls, for example by reading from a cache.',
    ]);
  });

  describe('by the clock', () => {
    const POD = '/api/v1/namespaces/a/pods/b';
    type Write = { context?: string; target?: string; status?: number };

    async function warningsFor(times: number, everyMs: number, write: (count: number) => Write = () => ({})) {
      const texts: string[] = [];
      let now = 0;
      const warnings = new Warnings(
        (text) => (texts.push(text), () => {}),
        () => now,
      );
      for (let count = 0; count < times; count++, now += everyMs) {
        const { context = 'east', target = POD, status = 200 } = write(count);
        const request = { method: 'PUT', target, headers: [], info: parseRequestInfo('PUT', target) };
        const seen = observe(
          { context, request, response: { status, headers: [] }, startedAt: 0, durationMs: 1 } as any,
          count + 1,
          false,
        );
        warnings.add(seen, async () => ({ note: 'unknown' }));
      }
      await warnings.settled();
      warnings.close();
      return texts.filter((text) => text.includes('loop'));
    }

    it('60 writes spread over half a minute are a loop, and one a second for ever is none', async () => {
      expect(await warningsFor(60, 30_000 / 59)).to.have.length(1);
      expect(await warningsFor(1000, 1000)).to.deep.equal([]);
    });

    it('counts an object and its status as one, and refused writes too', async () => {
      expect(
        await warningsFor(60, 1, (count) => ({ target: count % 2 ? POD : `${POD}/status` })),
      ).to.have.length(1);
      expect(await warningsFor(60, 1, (count) => ({ status: count % 2 ? 200 : 409 }))).to.have.length(1);
      expect((await warningsFor(60, 1, () => ({ status: 422 })))[0]).to.include('They fail (422)');
    });

    it('says when a loop is past, and warns of the next one on the same object, or of a new field', async () => {
      const said: string[] = [];
      let now = 0;
      const warnings = new Warnings(
        (text) => (said.push(text.replace(/.*: /, '')), (ending) => said.push(ending ?? 'replaced')),
        () => now,
      );
      const request = { method: 'PUT', target: POD, headers: [], info: parseRequestInfo('PUT', POD) };
      const seen = observe(
        { context: 'east', request, response: { status: 200 }, startedAt: 0, durationMs: 1 } as any,
        1,
        false,
      );
      async function loopOn(path: string) {
        for (let count = 0; count < 100; count++, now += 100) {
          warnings.add(seen, async () => ({ changes: [{ path, type: 'changed' }] }) as any);
          await warnings.settled();
          warnings.review();
        }
      }
      await loopOn('status.a');
      now += 11_000;
      warnings.review();
      await loopOn('status.a');
      await loopOn('status.b');
      warnings.close();
      expect(said).to.deep.equal([
        'status.a',
        'the write loop on pods a/b in east has stopped',
        'status.a',
        'replaced',
        'status.b',
      ]);
    });

    it('keeps objects, namespaces and clusters apart', async () => {
      expect(await warningsFor(500, 1, (count) => ({ target: `${POD}${count}` }))).to.deep.equal([]);
      expect(
        await warningsFor(90, 1, (count) => ({ target: POD.replace('/a/', `/a${count % 2}/`) })),
      ).to.deep.equal([]);
      expect(await warningsFor(90, 1, (count) => ({ context: `c${count % 2}` }))).to.deep.equal([]);
      expect(await warningsFor(120, 1, (count) => ({ context: `c${count % 2}` }))).to.have.length(2);
    });
  });
});
