import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { explain } from '../../../src/base/errors.js';
import type { ProxyOptions } from '../../../src/index.js';
import { tempFolder } from '../../support/cleanup.js';
import { eventually, failureOf } from '../../support/far-end.js';
import { runCli } from '../../support/processes.js';
import { configMap, sandboxProxy } from '../../support/proxied.js';
import { sharedSandbox } from '../../support/sandbox.js';
import { accountUser, east } from '../rbac/support.js';
import { newDeployment } from './support.js';

const REVIEW = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };

/** Rancher as it is installed: only an administrator impersonates, and no service account's token is taken. */
async function projectOwner(takesAccountTokens = false) {
  const [sandbox, deployed] = [await sharedSandbox(), await newDeployment()];
  sandbox.changeCluster('c-m-east', { takesAccountTokens });
  const { name, token } = await sandbox.addUser('project-owner', {
    cluster: 'c-m-east',
    namespaces: [deployed.namespace],
  });
  return { ...deployed, name, kubeconfig: sandbox.kubeconfigWith({ user: { token } }) };
}

async function whoAmI(options: ProxyOptions) {
  const { api, log } = await sandboxProxy(options);
  const { body } = await api.create('/apis/authentication.k8s.io/v1/selfsubjectreviews', REVIEW);
  return { user: body.status.userInfo.username, log };
}

describe("a Rancher project's owner", () => {
  it('stands in under their own identity, and is told in one line what an administrator can enable', async () => {
    const { kubeconfig, deployment, name } = await projectOwner();
    const { user, log } = await whoAmI({ kubeconfig, deployment });
    const told = log.filter((line) => /identity|Rancher/.test(line));
    expect([user, told.length], told.join('\n')).to.eql([name, 1]);
    expect(told[0]).to.include('JWT Authentication').and.have.length.below(250);
  });

  it("stands in as the service account once Rancher takes that one's token", async () => {
    const { kubeconfig, deployment, namespace } = await projectOwner(true);
    expect((await whoAmI({ kubeconfig, deployment })).user).to.equal(accountUser(namespace));
  });

  it('is refused an account that they named', async () => {
    const { kubeconfig, deployment, namespace } = await projectOwner();
    const refusal = await failureOf(
      sandboxProxy({ kubeconfig, deployment, serviceAccount: `${namespace}/operator` }),
    );
    expect(refusal.code).to.equal('WRONG_IDENTITY');
    expect(explain(refusal)).to.include('JWT Authentication').and.have.length.below(320);
  });

  it('pins the cluster by a namespace of the project, which an administrator keeps, and another cluster fails', async () => {
    const [{ kubeconfig, namespace, read }, sandbox, cwd] = [
      await projectOwner(),
      await sharedSandbox(),
      tempFolder(),
    ];
    const cli = (line: string, file = kubeconfig) =>
      runCli(line.replace(/^\w+/, `$& --kubeconfig ${file}`).split(' '), { cwd });
    const pinned = await cli('pin');
    const stored = readFileSync(join(cwd, 'kdevproxy.yaml'), 'utf8');
    const { uid } = (await read(`/api/v1/namespaces/${namespace}`)).metadata;
    expect(stored, pinned.stderr).to.include(`namespace: ${namespace}`).and.include(uid);
    await cli('pin', sandbox.kubeconfigWith());
    expect(readFileSync(join(cwd, 'kdevproxy.yaml'), 'utf8')).to.equal(stored);

    const west = sandbox.kubeconfigWith({ cluster: { server: sandbox.server('c-m-west') } });
    expect([(await cli('run -- true')).status, (await cli('run -- true', west)).status]).to.eql([0, 3]);
  });

  it("is told of Rancher's limit when the operator sends a body over it", async () => {
    const { kubeconfig, core } = await projectOwner();
    const { api, log } = await sandboxProxy({ kubeconfig });
    await api.create(core('configmaps'), { ...configMap('large'), data: { text: 'x'.repeat(2 ** 20) } });
    await eventually(() => log.join().includes('public-api-body-limit'));
    expect((await east.get(core('configmaps/large'))).status).to.equal(404);
  });
});
