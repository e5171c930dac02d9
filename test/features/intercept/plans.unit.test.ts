import { expect } from 'chai';
import * as v from 'valibot';
import { explain } from '../../../src/base/errors.js';
import { reconnection } from '../../../src/features/intercept/callers.js';
import { lend, Lendable, NOTE, noteOf } from '../../../src/features/intercept/loan.js';
import { NetworkPolicy, policiesFor } from '../../../src/features/intercept/policies.js';
import { confined } from '../../../src/features/intercept/registry.js';
import { podTemplate } from '../../../src/features/intercept/relay-objects.js';
import { RelayDeployment, RelayPod, whyNotReady } from '../../../src/features/intercept/relay-status.js';
import { chooseServices, redirection, Service, Template } from '../../../src/features/intercept/services.js';
import { expand } from '../../../src/pod/variables.js';
import { webhookConfiguration } from './support.js';

const labels = { app: 'operator', tier: 'control' };
const metadata = { name: 'one', resourceVersion: '1' };

const service = (name: string, targets: (number | string)[], spec = {}, protocol = 'TCP') =>
  v.parse(Service, {
    metadata: { ...metadata, name },
    spec: {
      type: 'ClusterIP',
      selector: labels,
      ports: targets.map((targetPort) => ({ port: 1, protocol, targetPort })),
      ...spec,
    },
  });

describe('what --intercept plans', () => {
  const template = v.parse(Template, {
    metadata: { labels },
    spec: {
      containers: [
        { name: 'manager', ports: [{ name: 'webhook-server', containerPort: 10250 }] },
        { name: 'rbac-proxy', ports: [{ name: 'https', containerPort: 8443 }] },
      ],
    },
  });
  const CHOICES: [string, Service, string[], string?][] = [
    ['a named port', service('s', ['webhook-server']), ['10250']],
    ['a port that no container declares', service('s', [8080]), ['8080']],
    ["a sidecar's port beside ours", service('s', ['https', 10250]), ['8443 passed on', '10250']],
    ["only a sidecar's port", service('s', [8443]), [], 'none of its ports'],
    ['UDP', service('s', [53], {}, 'UDP'), [], 'only TCP'],
    ['other Pods', service('s', [80], { selector: { ...labels, role: 'db' } }), []],
    ['no selector', service('s', [80], { selector: undefined }), []],
    ['an external name', service('s', [80], { type: 'ExternalName' }), []],
  ];
  for (const [title, given, ports, reason] of CHOICES) {
    it(`for a Service with ${title}`, () => {
      const { routes, passedOver } = chooseServices([given], template, 'manager');
      expect(routes.map(({ port, isOperators }) => `${port}${isOperators ? '' : ' passed on'}`)).to.eql(
        ports,
      );
      expect(passedOver.map((each) => each.includes(reason!))).to.eql(reason ? [true] : []);
    });
  }

  it('tells the port of webhooks from that of metrics', () => {
    expect(chooseServices([service('s', [8080, 10250])], template, 'manager').webhookPort).to.equal(10250);
    const byService = [service('metrics', [8080]), service('a-webhook', [8000])];
    expect(chooseServices(byService, template, 'manager').webhookPort).to.equal(8000);
  });

  it('gives back only the keys of a selector that nobody has changed since', () => {
    const note = { relay: 'kdevproxy-relay-1', changes: redirection(service('s', []), 'r'), owners: [] };
    const edited = service('s', [], { selector: { app: 'r', tier: 'edge', version: 'v2' } });
    edited.metadata.annotations = { [NOTE]: JSON.stringify(note) };
    const value = { app: 'operator', tier: 'edge', version: 'v2' };
    expect(lend(edited, 'r', []).at(-1)).to.eql({ op: 'add', path: '/spec/selector', value });
    edited.metadata.annotations = { [NOTE]: JSON.stringify({ ...note, relay: 'database' }) };
    expect(noteOf(edited), 'a note that names no relay').to.equal(undefined);
  });

  it("changes the path of a webhook or a conversion that calls our Service, and no other's", () => {
    const calling = (name: string, path?: string, namespace = 'shop') => ({
      clientConfig: { service: { namespace, name, path } },
    });
    const webhooks = [
      calling('ours', '/a'),
      calling('ours', '/b/'),
      calling('ours'),
      calling('theirs'),
      calling('ours', '/', 'far'),
    ];
    const changesIn = (more: object) =>
      reconnection(v.parse(Lendable, { metadata, ...more }), 'shop', ['ours']).map(({ is }) => is);
    expect(changesIn({ webhooks: webhooks.map((hook, at) => ({ ...hook, name: `h${at}` })) })).to.eql([
      '/a/',
      '/b',
      '/',
    ]);
    expect(changesIn({ spec: { conversion: { webhook: calling('ours', '/convert') } } })).to.eql([
      '/convert/',
    ]);
  });

  it('confines a webhook to our namespaces, and keeps its own selectors', () => {
    const own = { key: 'team', operator: 'Exists' };
    const given: any = webhookConfiguration(
      'marks',
      { service: { path: '/mutate' } },
      {
        failurePolicy: 'Fail',
        namespaceSelector: { matchExpressions: [own] },
        rules: [{ resources: ['*'] }, { resources: ['nodes'], scope: 'Cluster' }],
      },
    );
    given.metadata.annotations = { 'cert-manager.io/inject-ca-from': 'a/b' };
    const relay = { namespace: 'a', name: 'kdevproxy-relay-1' };
    const { metadata: made, webhooks } = confined(given, {
      user: 'dev',
      holder: 'dev@laptop',
      relay,
      namespaces: ['a', 'b'],
      ca: '',
    });
    expect(made).to.eql({
      name: 'kdevproxy-dev-marks-1',
      labels: { 'kdevproxy/relay': relay.name },
      annotations: { 'kdevproxy/holder': 'dev@laptop' },
    });
    expect(webhooks[0]).to.deep.include({
      failurePolicy: 'Ignore',
      namespaceSelector: {
        matchExpressions: [own, { key: 'kubernetes.io/metadata.name', operator: 'In', values: ['a', 'b'] }],
      },
      rules: [{ resources: ['*'], scope: 'Namespaced' }],
    });
  });

  it('lets the callers of the deployed Pods call the relay, and closes no Pod that is open', () => {
    const policy = (podSelector: object, policyTypes: string[], ingress: object[] = []) =>
      v.parse(NetworkPolicy, { metadata: {}, spec: { podSelector, policyTypes, ingress } });
    const plan = (...existing: NetworkPolicy[]): any[] =>
      policiesFor(existing, 'r', { podLabels: {}, ports: [{ port: 9443 }] }, { labels, selector: labels });
    expect(plan(policy({ matchLabels: { app: 'db' } }, ['Ingress', 'Egress']))).to.eql([]);
    const fromMonitoring = { from: [{ namespaceSelector: { matchLabels: { metrics: 'enabled' } } }] };
    const relay = { matchLabels: { 'kdevproxy/relay': 'r' } };
    expect(
      plan(policy({ matchLabels: labels }, ['Ingress'], [fromMonitoring])).map(({ podSelector, ingress }) => [
        podSelector,
        ingress,
      ]),
    ).to.eql([
      [relay, [fromMonitoring]],
      [{ matchLabels: labels }, [{ from: [{ podSelector: relay }], ports: [{ port: 9443 }] }]],
    ]);
    expect(plan(policy({}, ['Egress'])).map(({ policyTypes }) => policyTypes)).to.eql([['Egress']]);
  });

  it('gives the kubelet a script that comes through its expansion whole, and a way to bind a low port', () => {
    const script = 'a $(KDEVPROXY_RELAY) $$ `${b}`';
    const shape = {
      ports: [{ port: 443 }],
      secrets: [],
      podLabels: {},
      placement: {},
      service: {},
      hasDeployed: false,
      policies: [],
    };
    const { spec } = podTemplate('r', shape, { image: 'node', script, isOpenShift: true });
    expect(expand(spec.containers[0]!.command.at(-1)!, new Map([['KDEVPROXY_RELAY', '{}']]))).to.equal(
      script,
    );
    expect(spec.securityContext).to.have.keys('runAsNonRoot', 'seccompProfile', 'sysctls');
  });

  const made = { name: 'r', namespace: 'shop', uid: '1', creationTimestamp: '' };
  const waiting = (reason: string) => ({
    containerStatuses: [{ image: 'own/node', state: { waiting: { reason } } }],
  });
  const unschedulable = { conditions: [{ type: 'PodScheduled', status: 'False', message: 'no node fits' }] };
  const STARTS: [object, number, RegExp][] = [
    [waiting('ContainerCreating'), 1000, /^waits/],
    [waiting('ErrImagePull'), 0, /cannot pull own\/node.*--relay-image/],
    [waiting('InvalidImageName'), 0, /cannot pull/],
    [waiting('CrashLoopBackOff'), 0, /needs Node.js 20/],
    [unschedulable, 1000, /^waits: no node fits/],
    [unschedulable, 200_000, /cannot start.*no node fits/],
  ];
  for (const [status, waitedMs, expected] of STARTS) {
    it(`judges a relay's start as ${expected}`, () => {
      const relay = v.parse(RelayDeployment, { metadata: made, status: { observedGeneration: 1 } });
      let verdict: string;
      try {
        verdict = `waits: ${whyNotReady(relay, [v.parse(RelayPod, { metadata: made, status })], waitedMs)}`;
      } catch (error) {
        verdict = explain(error);
      }
      expect(verdict).to.match(expected);
    });
  }
});
