import { expect } from 'chai';
import type { ProxyOptions } from '../../../src/index.js';
import { MAX_OBJECT_BYTES } from '../../../src/kube/body.js';
import { PROTOBUF } from '../../../src/kube/protobuf.js';
import { failureOf } from '../../support/far-end.js';
import { configMap, configMaps, sandboxProxy } from '../../support/proxied.js';
import { newNamespace, sharedSandbox } from '../../support/sandbox.js';
import { east, mustCreate, RBAC } from '../rbac/support.js';
import { plainProxy } from '../support.js';

const JSON_TYPE = 'application/json';
const YAML = 'application/yaml';
const APPLY = 'application/apply-patch+yaml';
const HEAD = 'apiVersion: v1\nkind: ConfigMap\n';

async function ownedProxy(options: ProxyOptions = {}) {
  const namespace = await newNamespace();
  // In YAML 1.1 this name is a boolean.
  const { uid } = (await mustCreate(configMaps(namespace), configMap('no'))).metadata;
  const client = await plainProxy({ namespace, owner: 'cm/no', ...options });
  const send = (method: string, path: string, body: object | string, type = JSON_TYPE) =>
    client.send(
      path,
      { method, headers: { 'content-type': type, accept: JSON_TYPE } },
      typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body),
    );
  const stored = async (...call: Parameters<typeof send>) => {
    const answer = await send(...call);
    expect(answer.status, answer.body.toString()).to.be.oneOf([200, 201]);
    return answer.json();
  };
  return {
    namespace,
    maps: configMaps(namespace),
    owners: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'no', uid }],
    annotations: {
      'operator-sdk/primary-resource': `${namespace}/no`,
      'operator-sdk/primary-resource-type': 'ConfigMap',
    },
    send,
    stored,
    apply: (path: string, body: object | string) => stored('PATCH', `${path}?fieldManager=test`, body, APPLY),
  };
}

const field = (number: number, ...parts: (string | Buffer)[]) => {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([Buffer.of((number << 3) | 2, content.length), content]);
};
const protobufMap = Buffer.concat([
  Buffer.from('k8s\0'),
  field(1, field(1, 'v1'), field(2, 'ConfigMap')),
  field(2, field(1, field(1, 'made')), field(2, field(1, 'key'), field(2, 'é')), field(15, 'unknown')),
]);

describe('--owner', () => {
  const yamlMap = `${HEAD}metadata:\n  name: made\ndata: {key: é}\n`;
  const jsonMap = configMap('made', { key: 'é' });
  const formats: [string, string, object | string, string][] = [
    ['JSON', 'POST', jsonMap, `${JSON_TYPE}; charset=utf-8`],
    ['JSON without a type', 'POST', jsonMap, ''],
    ['YAML', 'POST', yamlMap, YAML],
    ['protobuf', 'POST', protobufMap, PROTOBUF],
    ['an apply of YAML', 'PATCH', yamlMap, APPLY],
    ['an apply of JSON', 'PATCH', jsonMap, APPLY],
  ];
  for (const [format, method, body, type] of formats) {
    it(`marks ${format}: by reference in its namespace, by annotations in another`, async () => {
      const { maps, owners, annotations, stored } = await ownedProxy();
      const end = method === 'POST' ? '' : '/made?fieldManager=test';
      const near = await stored(method, maps + end, body, type);
      const far = await stored(method, configMaps(await newNamespace()) + end, body, type);
      expect([near.metadata.ownerReferences, near.metadata.annotations]).to.eql([owners, undefined]);
      expect([far.metadata.ownerReferences, far.metadata.annotations]).to.eql([undefined, annotations]);
      expect([near.data, far.data]).to.eql([{ key: 'é' }, { key: 'é' }]);
    });
  }

  it('annotates cluster-scoped objects, unless the owner is cluster-scoped too', async () => {
    const roles = `/apis/${RBAC}/v1/clusterroles?dryRun=All`;
    const object = { metadata: { name: 'made', annotations: { mine: 'kept' } } };
    const { stored, annotations, namespace } = await ownedProxy();
    for (const path of [roles, '/api/v1/namespaces?dryRun=All']) {
      const { metadata } = await stored('POST', path, object);
      expect([metadata.ownerReferences, metadata.annotations]).to.eql([
        undefined,
        { mine: 'kept', ...annotations },
      ]);
    }
    const wide = await ownedProxy({ owner: `Namespace/${namespace}` });
    for (const path of [roles, wide.maps]) {
      const { ownerReferences } = (await wide.stored('POST', path, object)).metadata;
      expect(ownerReferences[0]).to.include({ kind: 'Namespace', name: namespace });
    }
  });

  it("names an owner's group in the reference and in the annotation", async () => {
    const namespace = await newNamespace();
    await mustCreate(`/apis/${RBAC}/v1/namespaces/${namespace}/roles`, { metadata: { name: 'a:b' } });
    const { stored, maps } = await ownedProxy({ namespace, owner: `roles.v1.${RBAC}/a:b` });
    const near = await stored('POST', configMaps(namespace), jsonMap);
    expect(near.metadata.ownerReferences[0]).to.include({
      apiVersion: `${RBAC}/v1`,
      kind: 'Role',
      name: 'a:b',
    });
    const far = await stored('POST', maps, jsonMap);
    expect(far.metadata.annotations['operator-sdk/primary-resource-type']).to.equal(`Role.${RBAC}`);
  });

  it('keeps its mark when the object is applied or replaced again, and marks a PUT that creates', async () => {
    const { apply, stored, maps, owners, namespace } = await ownedProxy();
    const first = await apply(`${maps}/made`, jsonMap);
    expect(await apply(`${maps}/made`, jsonMap)).to.eql(first);
    expect((await stored('PUT', `${maps}/made`, configMap('made'))).metadata.ownerReferences).to.eql(owners);
    const lease = `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases/made`;
    expect((await stored('PUT', lease, { metadata: { name: 'made' } })).metadata.ownerReferences).to.eql(
      owners,
    );
  });

  it('leaves alone what existed before, and what has an owner', async () => {
    const { apply, stored, maps, owners } = await ownedProxy();
    await mustCreate(maps, configMap('made'));
    expect((await apply(`${maps}/made`, jsonMap)).metadata).not.to.have.property('ownerReferences');
    expect((await stored('PUT', `${maps}/made`, jsonMap)).metadata).not.to.have.property('ownerReferences');

    const ownerReferences = [{ ...owners[0], name: 'other', uid: 'other' }];
    const owned = (name: string) => ({ ...jsonMap, metadata: { name, ownerReferences } });
    expect((await stored('POST', maps, owned('a'))).metadata.ownerReferences).to.eql(ownerReferences);
    expect((await apply(`${maps}/b`, owned('b'))).metadata.ownerReferences).to.eql(ownerReferences);
  });

  it('leaves reviews and subresources alone', async () => {
    const { stored, namespace } = await ownedProxy();
    // The server refuses an access review that has any metadata.
    const spec = { resourceAttributes: { verb: 'get', resource: 'pods' } };
    await stored('POST', '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews', { spec });
    const accounts = `/api/v1/namespaces/${namespace}/serviceaccounts`;
    await mustCreate(accounts, { metadata: { name: 'a' } });
    const token = await stored('POST', `${accounts}/a/token`, { spec: {} });
    expect(token.metadata).not.to.have.property('ownerReferences');
  });

  it('keeps large integers', async () => {
    const { send, namespace } = await ownedProxy();
    const revisions = `/apis/apps/v1/namespaces/${namespace}/controllerrevisions?dryRun=All`;
    const bodies = {
      [JSON_TYPE]: '{"metadata":{"name":"a"},"data":{},"revision":9223372036854775807}',
      [YAML]: 'metadata: {name: a}\ndata: {}\nrevision: 9223372036854775807',
    };
    for (const [type, body] of Object.entries(bodies)) {
      const text = (await send('POST', revisions, body, type)).body.toString();
      expect(text)
        .to.match(/"revision": ?9223372036854775807/)
        .and.include('ownerReferences');
    }
  });

  const spellings = [
    'data: {a: yes, b: 0644, c: 1e3, d: 0x1F, e: 1_000, f: ~, g: 2001-01-01, h: 1:30, i: "no", y: n, j: }',
    'data: {a: !!str 5, b: !!binary aGk=, c: !!int "7", d: !!float 1, e: !!null "", f: ! 5}',
    'data:\n  a: |+\n    kept\n\n  b: >-\n    folded\n    text\n\n      indented\n    more\n  c: |2\n      deep\n',
    "data:\n  a: plain\n    continued\n\n    twice\n  b: \"x\\ty\\u00e9\\x41\\N\\\n    z\"\n  c: 'it''s\n\n    so'",
    'data:\r\n  a: |\r\n    one\r\n    two\r\n  b: # nothing\r\n  ? c\r\n  k: a, b\r\n  d:\r\n  -\r\n  - - 1\r\n',
    'data:\n  base: &base {a: 1, b: [&one x]}\n  more: {<<: *base, a: 2, c: *one}\n  same: *meta',
    'data: {a: "", b: \'\', c: -1, e: a:b, f: "#", g: ---, "": 1, h: [a, "b", {c}], i: .5, j: +12}',
    'data:\r  a: "one\x85    two"\x85  b: "\\L\\x7f"',
    'data: {a: first}\n---\nnot: [read',
  ];
  it("leaves the server's reading of any YAML as it was", async () => {
    const { stored, namespace, owners } = await ownedProxy();
    const plain = await plainProxy();
    const revisions = `/apis/apps/v1/namespaces/${namespace}/controllerrevisions?dryRun=All`;
    for (const spelling of spellings) {
      const body = `%YAML 1.1\n---\nmetadata: &meta\n  <<: {name: a} # merged\nrevision: 1\n${spelling}`;
      const expected = await plain.send(
        revisions,
        { method: 'POST', headers: { 'content-type': YAML } },
        body,
      );
      expect(expected.status, expected.body.toString()).to.equal(201);
      const { data, metadata } = await stored('POST', revisions, body, YAML);
      expect(data, spelling).to.eql(expected.json().data);
      expect(metadata.ownerReferences).to.eql(owners);
    }
  });

  it('refuses what it cannot decode, and sends nothing', async () => {
    const { send, maps } = await ownedProxy();
    const bomb = Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`).join('\n');
    const refused: [string | Buffer, string, number, string][] = [
      ['{"metadata":', JSON_TYPE, 400, 'not valid JSON'],
      ['', JSON_TYPE, 400, 'not valid JSON'],
      ['[]', JSON_TYPE, 400, 'not an object'],
      [
        '{"metadata":{"name":"a","annotations":[]}}',
        JSON_TYPE,
        400,
        'metadata.annotations has the wrong type',
      ],
      ['data: [secret', YAML, 400, 'line 1'],
      ['data: a\u2028b', YAML, 400, 'U+2028'],
      ['metadata: secret', YAML, 400, 'metadata has the wrong type'],
      [`a0: &a0 x\n${bomb}`, YAML, 400, 'aliases expand too far'],
      [protobufMap.subarray(0, -3), PROTOBUF, 400, 'cannot decode'],
      ['{}', PROTOBUF, 400, 'not Kubernetes protobuf'],
      ['{}', 'application/cbor', 415, 'Send JSON, YAML or protobuf'],
      [JSON.stringify(configMap('a', { a: 'x'.repeat(MAX_OBJECT_BYTES) })), JSON_TYPE, 413, 'limit of 8 MiB'],
    ];
    for (const [body, type, code, reason] of refused) {
      const status = (await send('POST', maps, body, type)).json();
      expect(status, reason).to.include({ kind: 'Status', code });
      expect(status.message)
        .to.match(/^kdevproxy: /)
        .and.include(reason)
        .and.not.include('secret');
    }
    const twice = await send('POST', `${maps}?fieldValidation=Strict`, 'metadata: {name: a, name: b}', YAML);
    expect(twice.json().message).to.include('duplicate key');
    expect((await east.get(maps)).body.items).to.have.length(1);
  });

  it("leaves a body under its limit to the server's own", async () => {
    const { send, maps } = await ownedProxy();
    (await sharedSandbox()).liftBodyLimit();
    // Only just over: with much left unread the server resets the connection, which can overtake its answer.
    const { code, message } = (await send('POST', maps, configMap('a', { a: 'x'.repeat(3 << 20) }))).json();
    expect([code, message]).to.eql([413, 'Request entity too large: limit is 3145728']);
  });

  const mistakes: [string, string, RegExp][] = [
    ['trial', 'INVALID_OPTION', /not RESOURCE\/NAME/],
    ['configmap/..', 'INVALID_OPTION', /not RESOURCE\/NAME/],
    ['gizmo/a', 'INVALID_OPTION', /no resource "gizmo"/],
    ['configmap/absent', 'API_ERROR', /not found in the namespace default/],
  ];
  for (const [owner, code, reason] of mistakes) {
    it(`does not start with ${owner}`, async () => {
      expect(await failureOf(sandboxProxy({ owner })))
        .to.include({ code })
        .and.property('message')
        .match(reason);
    });
  }
});
