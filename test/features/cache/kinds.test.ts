import { expect } from 'chai';
import { direct, newNamespace } from '../../support/sandbox.js';
import { AS_PROTOBUF, cachingProxy, listMetaOf, newWidgetKind, read } from './support.js';

const EAST = 'c-m-east';

/** Kinds that a new cluster lacks, and that the server fills in or converts as it reads them. */
const SAMPLES = {
  '/api/v1/*/services': { spec: { ports: [{ port: 80 }] } },
  '/api/v1/*/secrets': { stringData: { key: 'value' } },
  '/api/v1/*/persistentvolumeclaims': {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  },
  '/apis/autoscaling/v2/*/horizontalpodautoscalers': {
    spec: { maxReplicas: 2, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } },
  },
  '/apis/batch/v1/*/jobs': {
    spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'job', image: 'job' }] } } },
  },
};

describe('the cache and the built-in kinds', () => {
  it("gives the server's own bytes for each kind that has objects", async () => {
    const server = direct(EAST);
    const namespace = await newNamespace();
    const metadata = { name: 'sample' };
    const samples = { ...SAMPLES, '/api/v1/*/events': { involvedObject: { namespace } } };
    for (const [path, sample] of Object.entries(samples)) {
      const collection = path.replace('*', `namespaces/${namespace}`);
      expect((await server.create(collection, { metadata, ...sample })).status, path).to.equal(201);
    }
    await newWidgetKind(EAST);

    const groups = (await server.get('/apis')).body.groups.filter(({ name }: any) =>
      /^[a-z]+$|\.k8s\.io$/.test(name),
    );
    const roots = groups.flatMap(({ versions }: any) =>
      versions.map((each: any) => `/apis/${each.groupVersion}`),
    );
    const { list } = await cachingProxy(EAST);
    const warm = new Set<string>();
    for (const root of ['/api/v1', ...roots]) {
      for (const { name, verbs, namespaced } of (await server.get(root)).body.resources ?? []) {
        if (!verbs.includes('watch')) continue;
        const path = `${root}${namespaced ? `/namespaces/${namespace}` : ''}/${name}`;
        if (!(await read(server, `${path}?limit=1`)).json().items?.length) continue;
        for (const headers of [{}, AS_PROTOBUF]) {
          await list(path, headers);
          const answer = await list(path, headers);
          const exactly = `resourceVersion=${listMetaOf(answer).resourceVersion}&resourceVersionMatch=Exact`;
          const own = await read(server, `${path}?${exactly}`, headers);
          expect(answer.bytes.toString('latin1'), path).to.equal(own.bytes.toString('latin1'));
          if (answer.isWarm) warm.add(name);
        }
      }
    }
    const expected = Object.keys(samples).map((path) => path.split('/').at(-1));
    expect([...warm]).to.include.members([...expected, 'customresourcedefinitions', 'clusterroles']);
  });
});
