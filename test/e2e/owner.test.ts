import { expect } from 'chai';
import { east, mustCreate } from '../features/rbac/support.js';
import { finishRun } from '../runner/support.js';
import { tempFolder } from '../support/cleanup.js';
import { eventually } from '../support/far-end.js';
import { ROOT, start } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { configMap, configMaps } from '../support/proxied.js';
import { direct, newNamespace, sharedSandbox } from '../support/sandbox.js';

describe('run --owner', () => {
  it('has the real garbage collector remove what Ansible and kubectl created downstream', async function () {
    this.timeout(180_000);
    const [ansible, kubectl, manager] = ['ansible-playbook', 'kubectl', 'kube-controller-manager'].map(
      (name) => needProgram(this, name),
    );
    const namespace = await newNamespace('c-m-east', 'local');
    const maps = configMaps(namespace);
    const { uid } = (await mustCreate(maps, configMap('trial'))).metadata;
    await mustCreate(maps, configMap('shared'));
    const { kubeconfigPath } = await sharedSandbox();
    const flags = ['--secure-port=0', '--leader-elect=false', '--controllers=garbage-collector-controller'];
    start(manager!, ['--kubeconfig', kubeconfigPath, ...flags]);

    // kubectl sends this kind as protobuf.
    const script = `"$0" "$1" -e place=${namespace} && "$2" create serviceaccount robot`;
    const command = ['sh', '-c', script, ansible!, `${ROOT}fixtures/playbook/site.yaml`, kubectl!];
    const scratch = tempFolder();
    const env = { HOME: scratch, TMPDIR: scratch, ANSIBLE_REMOTE_TMP: scratch, LC_ALL: 'C.UTF-8' };
    const { status, output } = await finishRun(
      ['-n', namespace, '--owner', 'configmap/trial', '--', ...command],
      { env },
    );
    expect(status, output).to.equal(0);

    const made = ['configmaps/settings', 'secrets/password', 'serviceaccounts/robot'].map(
      (object) => `/api/v1/namespaces/${namespace}/${object}`,
    );
    for (const path of made) {
      const { ownerReferences } = (await east.get(path)).body.metadata;
      expect(ownerReferences, path).to.eql([{ apiVersion: 'v1', kind: 'ConfigMap', name: 'trial', uid }]);
      expect((await direct('local').get(path)).status).to.equal(404);
    }

    await east.delete(`${maps}/trial`);
    for (const path of made) await eventually(async () => (await east.get(path)).status === 404);
    const { data, metadata } = (await east.get(`${maps}/shared`)).body;
    expect([data, metadata.ownerReferences]).to.eql([{ visited: 'yes' }, undefined]);
  });
});
