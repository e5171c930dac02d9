import { EventEmitter, once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { afterTest, tempFolder } from '../support/cleanup.js';
import {
  createGreeting,
  greetings,
  installGreetings,
  OPERATOR,
  operatorManifest,
  untilReconciled,
} from '../support/operator.js';
import { run, start } from '../support/processes.js';
import { direct, newNamespace, sharedSandbox } from '../support/sandbox.js';

const EAST = 'c-m-east';
const east = direct(EAST);
const RBAC = '/apis/rbac.authorization.k8s.io/v1';

const startOperator = (kubeconfig: string, namespace: string | undefined, args: string[] = []) =>
  start(process.execPath, [OPERATOR, ...args], {
    env: { KUBECONFIG: kubeconfig, WATCH_NAMESPACE: namespace },
  });

const configMap = async (namespace: string, name: string, context = EAST) =>
  (await direct(context).get(`/api/v1/namespaces/${namespace}/configmaps/${name}`)).body;

async function changeMessage(namespace: string, name: string, message: string): Promise<void> {
  await east.patch(`${greetings(namespace)}/${name}`, { spec: { message } });
  await untilReconciled(EAST, namespace, name);
  expect((await configMap(namespace, name)).data).to.deep.equal({ message });
}

/** A kubeconfig for a server that relays to the real one, except where `intercept` answers and gives true. */
async function withFaults(intercept: (request: IncomingMessage, response: ServerResponse) => boolean) {
  const server = createServer(async (request, response) => {
    if (intercept(request, response)) return;
    const body = await text(request);
    const answer = await east.open(request.method!, request.url!, body ? JSON.parse(body) : undefined);
    response.writeHead(answer.statusCode!, { 'content-type': 'application/json' }).flushHeaders();
    pipeline(answer, response, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return (await sharedSandbox()).kubeconfigWith({
    cluster: { server: url, 'insecure-skip-tls-verify': true },
  });
}

describe('the example operator', () => {
  before(() => Promise.all([EAST, 'c-m-west'].map(installGreetings)));

  it('keeps an owned ConfigMap and the status, with no more rights than rbac.yaml gives', async () => {
    const namespace = await newNamespace();
    const accounts = `/api/v1/namespaces/${namespace}/serviceaccounts`;
    await east.create(accounts, { metadata: { name: 'operator' } });
    await east.create(`${RBAC}/clusterroles`, {
      ...operatorManifest('rbac.yaml'),
      metadata: { name: namespace },
    });
    await east.create(`${RBAC}/namespaces/${namespace}/rolebindings`, {
      metadata: { name: 'operator' },
      roleRef: { kind: 'ClusterRole', name: namespace },
      subjects: [{ kind: 'ServiceAccount', name: 'operator', namespace }],
    });
    const { token } = (await east.create(`${accounts}/operator/token`, { spec: {} })).body.status;
    const operator = startOperator((await sharedSandbox()).kubeconfigWith({ user: { token } }), namespace);

    const greeting = await createGreeting(EAST, namespace, 'one', 'first');
    expect((await untilReconciled(EAST, namespace, 'one')).status.configMap).to.equal('one');
    const created = await configMap(namespace, 'one');
    expect(created.data).to.deep.equal({ message: 'first' });
    expect(created.metadata.ownerReferences[0]).to.include({ uid: greeting.metadata.uid, controller: true });
    await changeMessage(namespace, 'one', 'second');

    await operator.waitFor(/^reconciled /m, 2);
    expect(await operator.stop()).to.include({
      status: 0,
      stdout: `reconciled ${namespace}/one\n`.repeat(2),
    });
  });

  it('creates the sample, and writes nothing when it is started again', async () => {
    const { kubeconfigWith, auditEvents } = await sharedSandbox();
    afterTest(() => east.delete('/api/v1/namespaces/default/configmaps/sample'));
    afterTest(() => east.delete(`${greetings('default')}/sample`));
    const first = startOperator(kubeconfigWith(), undefined, ['--sample']);
    await first.waitFor(/^reconciled default\/sample$/m);
    await first.stop();

    const before = auditEvents(EAST).length;
    await startOperator(kubeconfigWith(), 'default', ['--sample']).waitFor(/^reconciled default\/sample$/m);
    const calls = auditEvents(EAST)
      .slice(before)
      // The last event of the first operator's last call can be written after its answer.
      .filter((event) => event.stage === 'RequestReceived' && event.objectRef?.namespace === 'default');
    const verbs = calls.map((event) => event.verb);
    expect(verbs).to.include('get').and.not.include('create').and.not.include('update');
  });

  it('works on every context, and only in WATCH_NAMESPACE', async () => {
    const config = JSON.parse(readFileSync((await sharedSandbox()).kubeconfigPath, 'utf8'));
    const folder = tempFolder({ config: JSON.stringify({ ...config, contexts: config.contexts.slice(1) }) });
    const [watched, other] = [await newNamespace(EAST, 'c-m-west'), await newNamespace()];
    await createGreeting(EAST, other, 'ignored');
    startOperator(`${folder}/config`, watched);
    for (const context of [EAST, 'c-m-west']) {
      await createGreeting(context, watched, 'both', context);
      await untilReconciled(context, watched, 'both');
      expect((await configMap(watched, 'both', context)).data.message).to.equal(context);
    }
    expect((await configMap(other, 'ignored')).code).to.equal(404);
  });

  it('outlasts a cut watch and a time of server errors', async () => {
    const sandbox = await sharedSandbox();
    const namespace = await newNamespace();
    const operator = startOperator(sandbox.kubeconfigWith(), namespace);
    await createGreeting(EAST, namespace, 'one');
    await operator.waitFor(/^reconciled /m);

    sandbox.changeCluster(EAST, { state: 'agent-disconnected' });
    await sandbox.restartFront();
    await operator.waitFor(/cannot watch greetings: Internal Server Error/, 2);
    sandbox.changeCluster(EAST, { state: 'active' });
    await changeMessage(namespace, 'one', 'after the outage');
  });

  it('retries a conflict and lists again after an expired watch', async () => {
    const namespace = await newNamespace();
    const expired = JSON.stringify({ type: 'ERROR', object: { kind: 'Status', code: 410 } });
    const faults = [
      { call: /^GET .*watch=true/, status: 200, body: `${expired}\n` },
      { call: /^GET .*watch=true/, status: 410, body: '{}' },
      { call: /^PUT .*\/configmaps\//, status: 409, body: '{"message":"modified"}' },
      { call: /^PUT .*\/status/, status: 409, body: '{"message":"modified"}' },
    ];
    let lists = 0;
    const watches = new EventEmitter();
    const lastingWatch = once(watches, 'relayed');
    const kubeconfig = await withFaults(({ method, url }, response) => {
      if (url!.endsWith('/greetings')) lists++;
      const index = faults.findIndex(({ call }) => call.test(`${method} ${url}`));
      const [fault] = index < 0 ? [] : faults.splice(index, 1);
      if (!fault && url!.includes('watch=true')) watches.emit('relayed');
      return !!fault && !!response.writeHead(fault.status).end(fault.body);
    });
    await createGreeting(EAST, namespace, 'one');
    const operator = startOperator(kubeconfig, namespace);
    await Promise.all([untilReconciled(EAST, namespace, 'one'), lastingWatch]);
    await changeMessage(namespace, 'one', 'changed');
    await operator.waitFor(/will retry \S+: 409 modified/, 2);
    expect(faults).to.deep.equal([]);
    expect(lists).to.equal(3);
  });

  it("leaves somebody else's ConfigMap alone", async () => {
    const namespace = await newNamespace();
    const foreign = { metadata: { name: 'taken' }, data: { mine: 'yes' } };
    await east.create(`/api/v1/namespaces/${namespace}/configmaps`, foreign);
    await createGreeting(EAST, namespace, 'taken');
    await startOperator((await sharedSandbox()).kubeconfigWith(), namespace).waitFor(
      /belongs to no Greeting/,
    );
    expect((await configMap(namespace, 'taken')).data).to.deep.equal(foreign.data);
  });

  it('does not fall back to the default kubeconfig', async () => {
    const env = { KUBECONFIG: undefined, HOME: tempFolder() };
    const { status, stderr } = await run(process.execPath, [OPERATOR], { env });
    expect(status).to.equal(2);
    expect(stderr).to.include('KUBECONFIG is not set');
  });
});
