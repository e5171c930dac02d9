import { expect } from 'chai';
import * as fc from 'fast-check';
import type { Remote } from '../../src/cluster/kubeconfig/remote.js';
import { resolveRemotes } from '../../src/cluster/kubeconfig/resolve.js';
import { explainRancherAnswer, isExpiredToken } from '../../src/cluster/rancher/answers.js';
import { readBody } from '../../src/kube/body.js';
import { apiError, KubeClient } from '../../src/kube/client.js';
import { configFor, connectTo, save, send, startFarEnd } from '../support/far-end.js';

const routerError = (Code: string, Message: string) => JSON.stringify({ Code: { Code }, Message });
const signedIn = ['X-API-Cattle-Auth', 'true'];

const notSignedIn = ['X-API-Cattle-Auth', 'false'];

async function remoteWith(user: object, token?: string) {
  const kubeconfig = save(configFor('https://rancher.test/k8s/clusters/c-x', user));
  return (await resolveRemotes({ kubeconfig, token })).remotes[0]!;
}

describe("Rancher's answers", () => {
  let remote: Remote;
  beforeEach(async () => void (remote = await remoteWith({ token: 'a' })));

  const CASES: [number, string[], string, string | undefined][] = [
    [403, ['X-Api-Cattle-Auth', 'false'], routerError('Forbidden', 'system:unauthenticated'), 'has expired'],
    [401, [], '{"type":"error","status":"401","message":"must authenticate"}', 'has expired'],
    [404, signedIn, routerError('NotFound', 'cluster "c-x" not found'), 'does not know this cluster'],
    [
      403,
      signedIn,
      routerError('Forbidden', 'clusters.management.cattle.io "c-x" is forbidden'),
      'does not let you',
    ],
    [503, signedIn, routerError('ClusterUnavailable', ''), 'not provisioned'],
    [500, signedIn, 'error trying to reach service: cluster agent disconnected', 'agent is disconnected'],
    [
      500,
      signedIn,
      `unable to create token for impersonated ServiceAccount: can't create token: serviceaccounts "x" not found`,
      'does not exist',
    ],
    [
      500,
      signedIn,
      'unable to create token for impersonated ServiceAccount: cluster agent disconnected',
      'agent is disconnected',
    ],
    [
      401,
      [...notSignedIn, 'Audit-Id', '1'],
      '{"kind":"Status","message":"on the management cluster"}',
      'has expired',
    ],
    [403, [...notSignedIn, 'Audit-Id', '1'], 'an aggregated API refuses a service account', undefined],
    [403, notSignedIn, '{"kind":"Status","message":"RBAC, with Audit-Id dropped"}', undefined],
    [403, notSignedIn, 'not allowed to impersonate user', undefined],
    [403, notSignedIn, 'k8s\0 the same in protobuf', undefined],
    [401, [], '{"kind":"Status","code":401}', undefined],
    [403, signedIn, '{"kind":"Status","message":"forbidden at the cluster scope"}', undefined],
    [404, signedIn, '404 page not found', undefined],
    [404, [...signedIn, 'Audit-Id', '1'], 'k8s\0 clusterroles "x" not found', undefined],
    [200, signedIn, 'a log line: cluster agent disconnected', undefined],
  ];
  for (const [status, headers, body, expected] of CASES) {
    it(`${status} ${JSON.stringify(body).slice(0, 50)} means ${expected ?? 'nothing special'}`, () => {
      const message = explainRancherAnswer({ status, headers, body: Buffer.from(body) }, remote)?.message;
      if (expected) expect(message).to.include(expected);
      else expect(message).to.equal(undefined);
    });
  }

  it("are never read into an API server's own error, whatever that quotes", () => {
    const quoted = fc.array(fc.oneof(fc.string(), fc.constantFrom(...CASES.map(([, , body]) => body))));
    fc.assert(
      fc.property(fc.integer({ min: 200, max: 599 }), quoted, (status, parts) => {
        const body = Buffer.from(JSON.stringify({ kind: 'Status', message: parts.join(' ') }));
        expect(
          explainRancherAnswer({ status, headers: [...signedIn, 'Audit-Id', '1'], body }, remote),
        ).to.equal(undefined);
        // A load balancer may drop both headers.
        expect(isExpiredToken({ status, headers: [], body })).to.equal(false);
      }),
      { seed: 3, numRuns: 500 },
    );
  });

  const exec = (command: string, ...args: string[]) => ({
    exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command, args },
  });
  for (const [login, user, advice, token] of [
    ['a saved token', { token: 'a' }, 'save the new kubeconfig'],
    ['no login at all', { tokn: 'a' }, 'unknown key "tokn"'],
    ['a token file', { tokenFile: '/run/token' }, 'save the new token in /run/token'],
    ['--token', exec('rancher', 'token'), 'give the new token to --token', 'a'],
    ['rancher token', exec('rancher', 'token', '--server=a'), 'run `rancher token delete all`,'],
    ['its full path', exec('/opt/bin/rancher.exe', 'token'), '`rancher token delete all`'],
    ['a wrapper', exec('mise', 'exec', '--', 'rancher', 'token'), '`rancher token delete all`'],
    ['its own folder', exec('rancher', '--config=/a', 'token'), "delete all` with the kubeconfig's --config"],
    ['another plugin', exec('vault', 'token'), 'the plugin vault: clear what that has cached'],
  ] as const) {
    it(`to a revoked token lead to the step that works for ${login}`, async () => {
      const refusal = { status: 403, headers: notSignedIn, body: Buffer.alloc(0) };
      expect(explainRancherAnswer(refusal, await remoteWith(user, token))?.hint).to.include(advice);
    });
  }

  it('to an impersonated stranger blame that user, not the cluster', async () => {
    const end = await startFarEnd();
    const { connection, log } = await connectTo(configFor(end.origin));
    const reason =
      'clusters.management.cattle.io "c-x" is forbidden: User "jane" cannot get resource "clusters"';
    end.answer = (_, response) => response.writeHead(403, signedIn).end(routerError('Forbidden', reason));
    const asJane = new KubeClient((request) =>
      connection.handler({ ...request, headers: [...request.headers, 'Impersonate-User', 'jane'] }),
    );
    expect(apiError('GET /api', await asJane.send('GET', '/api')).message).to.equal(
      `GET /api failed with status 403: ${reason}`,
    );
    expect(log).to.have.length(1);
    expect(log[0]).to.include('impersonates only its own users');
  });

  it('are logged once, also when they come in pieces, and reach the caller unchanged', async () => {
    const end = await startFarEnd();
    const { connection, log } = await connectTo(configFor(end.origin));
    for (let count = 0; count < 3; count++) {
      let finish: (() => void) | undefined;
      end.answer = (_, response) => {
        response.writeHead(500).write('cluster agent ');
        finish = () => response.end('disconnected');
      };
      const { body } = await send(connection.handler, 'GET', '/api');
      finish!();
      expect(String(await readBody(body))).to.equal('cluster agent disconnected');
    }
    expect(log).to.have.length(1);
    expect(log[0]).to.match(/^dev: Rancher cannot reach this cluster/);
  });
});
