import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type ServerOptions } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { createAuthority, type KeyPair } from '../../../src/base/pki/authority.js';
import { withinLimit } from '../../../src/base/waiting.js';
import { openSandbox } from '../../../src/sandbox/open.js';
import { isReady } from '../../sandbox/node/support.js';
import { clientOf } from '../../sandbox/support.js';
import { afterTest, tempFolder } from '../../support/cleanup.js';
import { eventually } from '../../support/far-end.js';

export const CLUSTER = 'c-m-sandbox';
export const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
/** To a Service on this port, the API server shows a client certificate. */
export const MUTUAL_PORT = 8443;
const APPLY = { 'content-type': 'application/apply-patch+yaml' };

/** A webhook that writes its `word` on each object. Like Go's server, it keeps an idle connection for 90 s. */
export async function startWebhook(word: string, keys: ServerOptions, port = 0) {
  let delayMs = 0;
  const server = createServer({ ...keys, keepAliveTimeout: 90_000 }, (call, answer) => {
    if (!/^\/mutate(\/\d+)?\?/.test(call.url!)) return void answer.writeHead(404).end(word);
    const reply = ({ apiVersion, kind, request }: any) => {
      const patch = btoa(JSON.stringify([{ op: 'add', path: '/metadata/labels', value: { by: word } }]));
      const response = { uid: request.uid, allowed: true, patchType: 'JSONPatch', patch };
      answer
        .setHeader('content-type', 'application/json')
        .end(JSON.stringify({ apiVersion, kind, response }));
    };
    json(call).then(
      (review) => (delayMs ? setTimeout(reply, delayMs, review).unref() : reply(review)),
      () => {},
    );
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    slowDown: (ms: number) => void (delayMs = ms),
    hangUp: () => server.closeIdleConnections(),
    close: () => server.close().closeAllConnections(),
  };
}

/** Writers that never pause, so that every fault meets calls at each stage. `stop` gives each outcome once. */
export function keepWriting(write: () => Promise<string>, writerCount: number) {
  const outcomes: string[] = [];
  let isOver = false;
  const goOn = async (): Promise<unknown> => isOver || (outcomes.push(await write()), goOn());
  const writers = Promise.all(Array.from({ length: writerCount }, goOn));
  const stop = () => ((isOver = true), writers.then(() => [...new Set(outcomes)].toSorted()));
  afterTest(stop);
  const isAlways = (word: string) =>
    outcomes.length > 0 && outcomes.slice(-2 * writerCount).every((each) => each === word);
  return { stop, until: (word: string) => eventually(() => isAlways(word)) };
}

/** For cases that mostly wait. They run together, and each then reports as a test of its own. */
export function sideBySide(cases: Record<string, () => Promise<void>>): void {
  const outcomes = new Map<string, Promise<void>>();
  before(async function () {
    this.timeout(0);
    const late = () => new Error('the case has not ended');
    for (const [title, work] of Object.entries(cases))
      outcomes.set(title, withinLimit({ timeoutMs: 150_000 }, late, work));
    await Promise.allSettled(outcomes.values());
  });
  for (const title of Object.keys(cases)) it(title, () => outcomes.get(title));
}

export const webhookConfiguration = (name: string, clientConfig: object, more = {}) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  metadata: { name },
  webhooks: [
    {
      name: 'mark.example.com',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['secrets'], operations: ['CREATE'] }],
      clientConfig,
      ...more,
    },
  ],
});

function admissionFlags(folder: string, { cert, key }: KeyPair): string[] {
  const [kubeConfigFile, settings] = [join(folder, 'kubeconfig'), join(folder, 'admission.json')];
  const user = { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) };
  const users = [{ name: `*.svc:${MUTUAL_PORT}`, user }];
  writeFileSync(kubeConfigFile, JSON.stringify({ apiVersion: 'v1', kind: 'Config', users }));
  const apiVersion = 'apiserver.config.k8s.io/v1';
  const configuration = { apiVersion, kind: 'WebhookAdmissionConfiguration', kubeConfigFile };
  const plugins = [{ name: 'MutatingAdmissionWebhook', configuration }];
  writeFileSync(settings, JSON.stringify({ apiVersion, kind: 'AdmissionConfiguration', plugins }));
  return [`--admission-control-config-file=${settings}`];
}

export interface Installation {
  /** Further fields of the webhook. */
  readonly hook?: object;
  readonly certificate?: 'mounted' | 'not mounted' | 'in no Secret';
  /** The Service's. */
  readonly port?: number;
}

/** A sandbox that plays the remote cluster. Every Pod with the image `deployed` is one webhook of that word. */
export async function openRemote() {
  const authority = await createAuthority('webhooks');
  const free = Array.from({ length: 32 }, () => `shop-${randomBytes(3).toString('hex')}`);
  const keys = await authority.issueServer(free.map((namespace) => `webhook.${namespace}.svc`));
  const deployed = await startWebhook('deployed', keys);
  const flags = admissionFlags(tempFolder(), await authority.issueClient('kube-apiserver'));
  const sandbox = await openSandbox({
    pods: [{ image: 'deployed', ports: { 9443: deployed.port } }],
    apiServerFlags: () => flags,
  });
  const api = clientOf(sandbox, CLUSTER, 50);

  async function apply(path: string, object: object, manager = 'gitops') {
    const { status, body } = await api.send('PATCH', `${path}?fieldManager=${manager}`, object, APPLY);
    if (status >= 300) throw new Error(body.message);
  }

  /** It admits only Pods of the `restricted` level. */
  async function newNamespace() {
    const name = free.pop()!;
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await api.make('/api/v1/namespaces', { metadata: { name, labels } });
    const core = (resource: string) => `/api/v1/namespaces/${name}/${resource}`;
    const deployments = `/apis/apps/v1/namespaces/${name}/deployments`;
    const budgets = `/apis/policy/v1/namespaces/${name}/poddisruptionbudgets`;
    const policies = `/apis/networking.k8s.io/v1/namespaces/${name}/networkpolicies`;
    const ofRelays = (collection: string) => `${collection}?labelSelector=kdevproxy/relay`;
    return {
      namespace: name,
      core,
      deployments,
      policies,
      relayPods: ofRelays(core('pods')),
      /** The word of the webhook that saw a write, or the API server's refusal. */
      async decider(): Promise<string> {
        const { body } = await api.create(`${core('secrets')}?dryRun=All`, { metadata: { name: 'probe' } });
        return body.message ?? body.metadata.labels?.by ?? 'nobody';
      },
      async untilNoRelay() {
        for (const each of [deployments, core('pods'), core('services'), budgets, policies])
          await api.until(ofRelays(each), ({ items }) => items.length === 0);
      },
    };
  }

  /** An operator with a webhook, as GitOps would have installed it. */
  async function deploy({ hook, certificate = 'mounted', port = 443 }: Installation = {}) {
    const space = await newNamespace();
    const { namespace, core, deployments } = space;
    const labels = { app: 'operator', tier: 'control' };
    const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };
    const ports = [{ name: 'hooks', containerPort: 9443 }];
    const spec = {
      securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      containers: [{ name: 'manager', image: 'deployed', ports, securityContext }],
      volumes: certificate === 'mounted' ? [{ name: 'certs', secret: { secretName: 'serving' } }] : [],
    };
    if (certificate !== 'in no Secret')
      await api.make(core('secrets'), { metadata: { name: 'serving' }, stringData: keys });
    await api.until(core('serviceaccounts/default'), Boolean);
    await api.make(deployments, {
      metadata: { name: 'operator' },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    });
    const [servicePath, hooksPath] = [
      core('services/webhook'),
      `${ADMISSION}/mutatingwebhookconfigurations/${namespace}`,
    ];
    const service = {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: 'webhook' },
      spec: { selector: labels, ports: [{ port, targetPort: 'hooks' }] },
    };
    const hooks = webhookConfiguration(
      namespace,
      { service: { namespace, name: 'webhook', path: '/mutate', port }, caBundle: btoa(authority.cert) },
      { namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } }, ...hook },
    );
    await apply(servicePath, service);
    await apply(hooksPath, hooks);
    await api.until(core('pods'), ({ items }) => items.some(isReady));
    return {
      ...space,
      deployment: `${namespace}/operator`,
      servicePath,
      hooksPath,
      service,
      /** What we change, without what every write changes. */
      snapshot: () =>
        Promise.all(
          [servicePath, hooksPath].map(async (path) => {
            const { metadata, ...rest } = (await api.get(path)).body;
            return { ...rest, metadata: { ...metadata, resourceVersion: '', generation: 0 } };
          }),
        ),
    };
  }

  const close = () => sandbox.close().finally(deployed.close);
  return { sandbox, api, authority, keys, deployed, apply, newNamespace, deploy, close };
}

export type Remote = Awaited<ReturnType<typeof openRemote>>;
