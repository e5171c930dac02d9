import { expect } from 'chai';
import * as v from 'valibot';
import { type Webhook, webhooksOf } from '../../../src/features/intercept/callers.js';
import { subjectOf, verdictOf } from '../../../src/features/intercept/calls.js';
import { Lendable } from '../../../src/features/intercept/loan.js';
import { chooseServices, Service, Template } from '../../../src/features/intercept/services.js';
import { pairsIn } from '../../../src/features/intercept/serving-secret.js';
import { authority } from '../../support/far-end.js';

const encoded = (body: unknown) => btoa(JSON.stringify(body));

describe('what is shown of an intercepted call', () => {
  const object = { data: { password: 'hunter2' } };
  const review = {
    operation: 'UPDATE',
    resource: { resource: 'secrets' },
    namespace: 'shop',
    name: 'db',
    object,
  };
  const SUBJECTS: [unknown, string][] = [
    [{ request: review }, '/hook update secrets shop/db'],
    [
      { request: { ...review, subResource: 'status', namespace: undefined, dryRun: true } },
      '/hook update secrets/status db (dry run)',
    ],
    [{ request: { desiredAPIVersion: 'demo/v2', objects: [object] } }, '/hook convert to demo/v2'],
    [object, 'POST /hook'],
  ];
  for (const [body, subject] of SUBJECTS)
    it(subject, () => {
      expect(subjectOf({ method: 'POST', path: '/hook?token=hunter2', body: encoded(body) })).to.equal(
        subject,
      );
    });

  const VERDICTS: [number, unknown, string][] = [
    [200, { allowed: true, status: { code: 200 } }, 'allowed'],
    [200, { allowed: true, patch: encoded(object) }, 'patched'],
    [200, { allowed: false, status: { message: 'hunter2 is too short' } }, 'denied'],
    [200, { result: { status: 'Success' }, convertedObjects: [object] }, 'converted'],
    [200, { result: { status: 'Failure', message: 'hunter2' } }, 'failed'],
    [500, 'hunter2', '500'],
  ];
  for (const [status, response, verdict] of VERDICTS)
    it(verdict, () => {
      expect(verdictOf({ status, body: encoded({ response }) })).to.equal(verdict);
    });
});

describe("a workload's webhooks", () => {
  const metadata = { name: 'hooks', resourceVersion: '1' };
  const labels = { app: 'operator' };
  const template = v.parse(Template, { metadata: { labels }, spec: { containers: [{ name: 'manager' }] } });
  function found(port: number, callers: object[], unseen: string[] = []) {
    const spec = {
      type: 'ClusterIP',
      selector: labels,
      ports: [{ port, protocol: 'TCP', targetPort: 8000 }],
    };
    const chosen = chooseServices([v.parse(Service, { metadata, spec })], template, 'manager');
    const listed = callers.map((more) => ({
      path: '',
      title: '',
      object: v.parse(Lendable, { metadata, ...more }),
    }));
    return webhooksOf({ callers: listed, unseen }, 'shop', chosen).map(
      (hook) => `${hook.host}:${hook.port} ${hook.canBePassedOver ? 'optional' : 'needed'}`,
    );
  }
  const calling = (more = {}) => ({
    name: 'a',
    clientConfig: { service: { namespace: 'shop', name: 'hooks', ...more } },
  });

  it('are needed unless their failurePolicy is Ignore, and a conversion always is', () => {
    expect(found(443, [{ webhooks: [{ ...calling(), failurePolicy: 'Ignore' }] }])).to.eql([
      'hooks.shop.svc:8000 optional',
    ]);
    expect(found(443, [{ webhooks: [{ ...calling(), failurePolicy: 'Fail' }] }])).to.eql([
      'hooks.shop.svc:8000 needed',
    ]);
    expect(found(80, [{ spec: { conversion: { webhook: calling({ port: 80 }) } } }])).to.eql([
      'hooks.shop.svc:8000 needed',
    ]);
    expect(
      found(443, [{ webhooks: [calling({ namespace: 'far' })] }, { webhooks: [calling({ port: 1 })] }]),
    ).to.eql([]);
  });

  it('are guessed only by who may not list them, and not for a port of metrics', () => {
    expect(found(443, [], ['forbidden'])).to.eql(['hooks.shop.svc:8000 needed']);
    expect(found(8080, [], ['forbidden'])).to.eql([]);
  });

  it('have a Secret whose certificate is for each of their names, with its own key beside it', async () => {
    const [ours, other] = [
      await authority.issueServer(['a.shop.svc']),
      await authority.issueServer(['b.shop.svc']),
    ];
    const hook = (host: string): Webhook => ({ port: 1, host, caller: 'known', canBePassedOver: false });
    const pairs = (entries: Record<string, string>, hosts = ['a.shop.svc']) => {
      const data = Object.fromEntries(Object.entries(entries).map(([name, pem]) => [name, btoa(pem)]));
      return pairsIn({ metadata, data }, hosts.map(hook)).map(({ cert, key }) => `${cert} ${key}`);
    };
    expect(
      pairs({ 'ca.pem': authority.cert, 'ca-key.pem': other.key, crt: ours.cert, own: ours.key }),
    ).to.eql(['crt own']);
    expect(pairs({ both: ours.cert + ours.key })).to.eql(['both both']);
    expect(pairs({ cert: ours.cert, key: other.key })).to.eql([]);
    expect(pairs({ ...other })).to.eql([]);
    expect(pairs({ ...ours }, ['a.shop.svc', 'b.shop.svc'])).to.eql([]);
  });
});
