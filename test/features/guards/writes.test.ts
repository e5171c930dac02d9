import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { WebSocket } from 'ws';
import { withDryRunQuery } from '../../../src/features/guards/dry-run.js';
import { startProxy } from '../../../src/index.js';
import { PROTOBUF, WireMessage } from '../../../src/kube/protobuf.js';
import { afterTest } from '../../support/cleanup.js';
import { failureOf } from '../../support/far-end.js';
import { createGreeting, greetings, installGreetings } from '../../support/operator.js';
import { configMap, configMaps, sandboxProxy } from '../../support/proxied.js';
import { direct, newNamespace, sharedSandbox } from '../../support/sandbox.js';
import { plainProxy } from '../support.js';

const east = direct('c-m-east');
const POD = { metadata: { name: 'web' }, spec: { containers: [{ name: 'c', image: 'none' }] } };
const REVIEW = [
  '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
  { spec: { resourceAttributes: { verb: 'get', resource: 'pods' } } },
] as const;

function expectRefusal({ status, body }: any, flag: string) {
  expect([status, body.kind, body.reason]).to.deep.equal([403, 'Status', 'Forbidden']);
  expect(body.message).to.match(new RegExp(`^kdevproxy: ${flag}`));
}

/** A namespace with the ConfigMap `kept` and the Pod `web`, and a way to see that nothing in it changed. */
async function furnished() {
  const namespace = await newNamespace();
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  await east.create(configMaps(namespace), configMap('kept', { a: '1' }));
  await east.create(pods, POD);
  const contents = () =>
    Promise.all(
      [configMaps(namespace), pods, `/api/v1/namespaces/${namespace}`].map(async (path) => {
        const { body } = await east.get(path);
        return body.items ?? body;
      }),
    );
  const before = await contents();
  return {
    namespace,
    maps: configMaps(namespace),
    pod: `${pods}/web`,
    expectUntouched: async () => expect(await contents()).to.deep.equal(before),
  };
}

describe('guards on writes', () => {
  describe('--read-only', () => {
    it('refuses writes and every way into a pod', async () => {
      const { maps, pod, expectUntouched } = await furnished();
      const { api } = await sandboxProxy({ readOnly: true });
      const upgrade = { connection: 'upgrade', upgrade: 'websocket' };
      const answers = await Promise.all([
        api.create(maps, configMap('new')),
        api.patch(`${maps}/kept`, { data: { a: '2' } }),
        api.delete(`${maps}/kept`),
        api.delete(maps),
        api.create(`${pod}/eviction`, {}),
        ...['exec', 'attach', 'portforward', 'proxy/admin'].flatMap((way) => [
          api.get(`${pod}/${way}`),
          api.get(`${pod}/${way}?watch=1`, upgrade),
        ]),
        api.get('/api/v1/nodes/n/proxy/run'),
        api.get(`/k8s/clusters/c-m-west${pod}/exec`),
      ]);
      for (const answer of answers) expectRefusal(answer, '--read-only');
      await expectUntouched();
    });

    it('lets reads, reviews and WebSocket watches through', async () => {
      const { maps } = await furnished();
      const { url, send } = await plainProxy({ readOnly: true });
      for (const path of [maps, '/version', '/apis', '/openapi/v3'])
        expect((await send(path)).status, path).to.equal(200);
      const review = await send(REVIEW[0], { method: 'POST' }, JSON.stringify(REVIEW[1]));
      expect(review.json().status.allowed).to.equal(true);
      const watch = new WebSocket(`${url.replace('http', 'ws')}${maps}?watch=true`, { origin: url });
      afterTest(() => watch.terminate());
      expect(JSON.parse((await once(watch, 'message'))[0]).object.metadata.name).to.equal('kept');
    });
  });

  describe('--dry-run', () => {
    it('has writes validated, stores none, and lists them at the end', async () => {
      const { namespace, maps, pod, expectUntouched } = await furnished();
      const { api, proxy, log } = await sandboxProxy({ dryRun: true });
      const eviction = {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name: 'web' },
        deleteOptions: { gracePeriodSeconds: 0 },
      };
      const statuses = [
        await api.create(maps, configMap('new')),
        await api.create(`${maps}?dryRun=`, configMap('Not Valid')),
        await api.send('PUT', `${maps}/kept`, configMap('kept', { a: '2' })),
        await api.send('PATCH', `${maps}/applied?fieldManager=m`, configMap('applied'), {
          'content-type': 'application/apply-patch+yaml',
        }),
        await api.patch(`${pod}/status`, { status: { message: 'changed' } }),
        await api.create(`${pod}/eviction`, eviction),
        await api.create(`${pod}/binding`, { metadata: { name: 'web' }, target: { name: 'node' } }),
        await api.delete(`/api/v1/namespaces/${namespace}`),
        await api.create(...REVIEW),
      ].map(({ status }) => status);
      expect(statuses).to.deep.equal([201, 422, 200, 201, 200, 201, 201, 200, 201]);
      await expectUntouched();

      await proxy.close();
      const listed = log.filter((line) => line.startsWith('  would '));
      expect(listed).to.have.length(7).and.to.include(`  would create configmaps ${namespace}/new`);
    });

    const type = WireMessage.parse().append(1, 'v1').append(2, 'DeleteOptions');
    const envelope = WireMessage.parse()
      .append(1, type)
      .append(2, WireMessage.parse().append(4, 'Background'));
    const bodies: [string, string | Buffer][] = [
      ['application/json', '{"kind":"DeleteOptions","apiVersion":"v1","propagationPolicy":"Background"}'],
      ['Application/JSON; charset=utf-8', '{"dryRun":["All"],"dryRun":[],"DryRun":null}'],
      ['', '{}'],
      ['application/json', 'null'],
      ['application/json', ''],
      ['application/yaml', 'propagationPolicy: Foreground\n---\ndryRun: []'],
      [PROTOBUF, Buffer.concat([Buffer.from('k8s\0'), envelope.toBytes()])],
    ];
    for (const [contentType, body] of bodies) {
      it(`deletes nothing for the ${contentType || 'untyped'} body ${JSON.stringify(String(body).slice(0, 24))}`, async () => {
        const { maps, expectUntouched } = await furnished();
        const { send } = await plainProxy({ dryRun: true });
        const headers = {
          'transfer-encoding': 'chunked',
          ...(contentType && { 'content-type': contentType }),
        };
        for (const path of [`${maps}/kept`, maps])
          expect((await send(path, { method: 'DELETE', headers }, body)).status).to.equal(200);
        await expectUntouched();
      });
    }

    it('covers custom resources', async () => {
      await installGreetings('c-m-east');
      const namespace = await newNamespace();
      const stored = await createGreeting('c-m-east', namespace, 'hello');
      const { api } = await sandboxProxy({ dryRun: true });
      expect((await api.send('DELETE', `${greetings(namespace)}/hello`, {})).status).to.equal(200);
      expect((await east.get(`${greetings(namespace)}/hello`)).body).to.deep.equal(stored);
    });

    it('refuses what cannot be dry-run', async () => {
      const { namespace, maps, pod, expectUntouched } = await furnished();
      const services = '/apis/apiregistration.k8s.io/v1/apiservices';
      const spec = {
        group: 'extension.example',
        version: 'v1',
        groupPriorityMinimum: 1,
        versionPriority: 1,
        insecureSkipTLSVerify: true,
        service: { namespace, name: 'absent' },
      };
      await east.create(services, { metadata: { name: 'v1.extension.example' }, spec });
      afterTest(() => east.delete(`${services}/v1.extension.example`));
      const { api } = await sandboxProxy({ dryRun: true });
      const answers = await Promise.all([
        api.create(`${pod}/exec`, {}),
        api.create(`/api/v1/namespaces/${namespace}/serviceaccounts/default/token`, {}),
        api.create('/apis/extension.example/v1/things', {}),
        api.create(`${maps}?${'a&'.repeat(10_001)}`, configMap('new')),
        api.send('DELETE', `${maps}/kept`, {}, { 'content-type': 'application/cbor' }),
        api.send('DELETE', `${maps}/kept`, {}, { 'content-type': PROTOBUF }),
        api.send('DELETE', `${maps}/kept`, []),
      ]);
      for (const answer of answers) expectRefusal(answer, '--dry-run');
      await expectUntouched();
    });

    it('keeps the rest of the query as it was', () => {
      expect(withDryRunQuery('/x?dry%52un=&a=%2f+b&dryRun=All')).to.equal('/x?dryRun=All&a=%2f+b');
    });
  });

  describe('--write-namespace', () => {
    it('allows writes only there', async () => {
      const [inside, outside] = [await furnished(), await furnished()];
      const { api } = await sandboxProxy({ writeNamespace: [inside.namespace, 'other'] });
      const smuggled = { metadata: { name: 'smuggled', namespace: outside.namespace } };
      expect((await api.create(inside.maps, configMap('new'))).status).to.equal(201);
      expect((await api.create(inside.maps, smuggled)).status).to.equal(400);
      expect((await api.get(outside.maps)).status).to.equal(200);
      const answers = await Promise.all([
        api.create(outside.maps, configMap('new')),
        api.create('/api/v1/configmaps', smuggled),
        api.create(`${outside.pod}/exec`, {}),
        api.delete(`/api/v1/namespaces/${inside.namespace}`),
        api.send('PUT', `/api/v1/namespaces/${inside.namespace}/finalize`, {}),
      ]);
      for (const answer of answers) expectRefusal(answer, '--write-namespace');
      await outside.expectUntouched();
      expect((await east.get(`${inside.maps}/new`)).status).to.equal(200);
    });

    it('is named, once, when a write leaves the namespace of -n', async () => {
      const [namespace, other] = [await newNamespace(), await newNamespace()];
      const { api, log } = await sandboxProxy({ namespace });
      const warnings = () => log.filter((line) => line.includes('--write-namespace'));
      await api.create(configMaps(namespace), configMap('a'));
      expect(warnings()).to.have.length(0);
      for (const name of ['a', 'b'])
        expect((await api.create(configMaps(other), configMap(name))).status).to.equal(201);
      expect(warnings()).to.have.length(1);
    });

    it('refuses a value that is no namespace, which would fence nothing or everything', async () => {
      for (const writeNamespace of ['', 'a,b', ['ok', '*']])
        expect((await failureOf(startProxy({ writeNamespace }))).code).to.equal('INVALID_OPTION');
    });
  });

  for (const options of [{ readOnly: true }, { dryRun: true }, { writeNamespace: 'elsewhere' }]) {
    it(`no spelling gets round ${Object.keys(options)[0]}`, async () => {
      const { namespace, expectUntouched } = await furnished();
      const { open } = await plainProxy(options);
      const plain = fc.constantFrom(
        ['configmaps'],
        ['configmaps', 'kept'],
        ['pods', 'web'],
        ['pods', 'web', 'exec'],
        ['pods', 'web', 'proxy'],
        [],
      );
      const twist = fc.oneof(
        { weight: 12, arbitrary: fc.constant((segment: string) => segment) },
        fc.constantFrom<(segment: string) => string>(
          (segment) => `%${segment.charCodeAt(0).toString(16)}${segment.slice(1)}`,
          (segment) => segment.toUpperCase(),
          ...['/', '%2F', 'watch/', 'proxy/', 'elsewhere/../', 'namespaces/elsewhere/'].map(
            (before) => (segment: string) => before + segment,
          ),
          ...['/', ';x', '#', '%3F'].map((after) => (segment: string) => segment + after),
        ),
      );
      const query = fc.array(
        fc.constantFrom(
          'dryRun=',
          'dryRun=None',
          'dry%52un=',
          'x=1;dryRun=',
          '%zz',
          '#',
          'watch=true',
          '_method=GET',
        ),
        { maxLength: 2 },
      );
      const method = fc.constantFrom('GET', 'POST', 'PUT', 'PATCH', 'DELETE', 'DELETE', 'OPTIONS', 'PURGE');
      const userAgent = `spelling-${namespace}`;
      const calls = fc.sample(
        fc.tuple(method, plain, fc.array(twist, { minLength: 7, maxLength: 7 }), query),
        { seed: 11, numRuns: 400 },
      );
      for (const [verb, tail, twists, pairs] of calls) {
        const path = ['api', 'v1', 'namespaces', namespace, ...tail]
          .map((segment, index) => twists[index]!(segment))
          .join('/');
        const body = JSON.stringify(
          verb === 'DELETE' ? {} : configMap(verb === 'POST' ? 'new' : 'kept', { a: '2' }),
        );
        const contentType = verb === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
        const headers = {
          'user-agent': userAgent,
          'content-type': contentType,
          'content-length': body.length,
          'x-http-method-override': 'DELETE',
        };
        const answer = await open(`/${path}?${pairs.join('&')}`, { method: verb, headers }, body);
        await (verb === 'GET' ? answer.destroy() : buffer(answer));
      }
      await expectUntouched();

      const arrived = (await sharedSandbox())
        .auditEvents('c-m-east')
        .filter((event) => event.userAgent === userAgent && event.objectRef?.namespace === namespace);
      expect(arrived.length).to.be.above(10);
      for (const { verb, requestURI, objectRef } of arrived) {
        expect(objectRef.subresource ?? '', requestURI).not.to.match(/^(exec|proxy)$/);
        if (!['get', 'list', 'watch'].includes(verb))
          expect(options.dryRun && requestURI.includes('?dryRun=All'), requestURI).to.equal(true);
      }
    });
  }
});
