import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { ROOT, runCli } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { newNamespace, sharedSandbox } from '../support/sandbox.js';

const OPERATOR = `${ROOT}fixtures/operator`;

/** Watches ConfigMaps, asks for what it may not have, and dies when one is named `poison`. */
const FRAGILE = `#!/bin/sh
echo "started on $$"
kubectl get --raw /api/v1/namespaces/$1/nonsense 2>/dev/null
kubectl -n $1 get configmaps --watch-only -o name | while read name; do
  [ $name = configmap/poison ] && { echo 'cannot digest that'; kubectl -n $1 delete configmap poison; kill -9 $$; }
done
`;

describe('kdevproxy test', () => {
  before(function () {
    needProgram(this, 'kubectl');
  });

  it("runs the command on a sandbox whatever the file's context, beyond the reach of faults", async () => {
    const cwd = tempFolder({
      'kdevproxy.yaml': 'context: c-m-east\nfault: status=500,verb=create,resource=greetings',
      'sample.yaml': readFileSync(`${OPERATOR}/sample.yaml`, 'utf8'),
    });
    const script = `kubectl create -f sample.yaml && kubectl wait --for=jsonpath={.status} greetings --all &&
      kubectl config current-context && test -x "$KUBEBUILDER_ASSETS/etcd"`;
    const env = { KUBECONFIG: (await sharedSandbox()).kubeconfigPath };
    const { status, stdout, stderr } = await runCli(['test', OPERATOR, '--', 'sh', '-c', script], {
      cwd,
      env,
    });
    expect(status, stderr).to.equal(0);
    expect(stdout).to.include('c-m-sandbox').and.not.include('reconciled');
  });

  async function onShared(script: (namespace: string) => string, operator = FRAGILE) {
    const [{ kubeconfigPath }, namespace] = await Promise.all([sharedSandbox(), newNamespace()]);
    const flags = ['--kubeconfig', kubeconfigPath, '--add-arg', namespace];
    return runCli(['test', './op', ...flags, '--', 'sh', '-c', script(namespace)], {
      cwd: tempFolder({ op: operator }),
    });
  }

  it("gives the command's status, with the operator's last output and failed calls", async () => {
    const { status, stderr } = await onShared(() => 'exit 7');
    expect(status).to.equal(7);
    expect(stderr).to.match(/last output:[^]*started on[^]*failed calls:[^]*nonsense.* 404/);
  });

  it('fails when the operator has crashed, though the command succeeds', async () => {
    const { status, stderr } = await onShared(
      (namespace) => `kubectl -n ${namespace} create configmap poison &&
        until grep -q . again 2>/dev/null; do sleep 0.1; done`,
      FRAGILE.replace('echo "started', '[ -e first ] && echo yes > again; touch first\necho "started'),
    );
    expect(status).to.equal(1);
    expect(stderr).to.include('cannot digest that').and.include('because the operator ended once');
  });

  it('does not run the command if the operator ends before it watches', async () => {
    const { status, stdout, stderr } = await onShared(
      () => 'echo ran',
      '#!/bin/sh\necho "no licence"; exit 4',
    );
    expect([status, stdout]).to.eql([1, '']);
    expect(stderr).to.include('no licence').and.include('ended before it was ready');
  });
});
