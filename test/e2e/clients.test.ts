import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { createGreeting, installGreetings, OPERATOR, untilReconciled } from '../support/operator.js';
import { startCli, type StartOptions } from '../support/processes.js';
import { needProgram, needPythonClient } from '../support/programs.js';
import { configMap, configMaps } from '../support/proxied.js';
import { direct, newNamespace, sharedSandbox, until } from '../support/sandbox.js';

const CHART = {
  'Chart.yaml': 'apiVersion: v2\nname: chart\nversion: 1.0.0\n',
  'templates/map.yaml': JSON.stringify(configMap('by-helm')),
};

const PYTHON_CLIENT = `
import os
from kubernetes import client, config, watch
config.load_kube_config()
api, namespace = client.CoreV1Api(), os.environ['WATCH_NAMESPACE']
api.create_namespaced_config_map(namespace, {'metadata': {'name': 'by-python'}})
print(next(watch.Watch().stream(api.list_namespaced_config_map, namespace))['object'].metadata.name)
`;

describe('real clients through `run`', () => {
  // It exists on both clusters, so a write to the wrong one would succeed.
  let namespace: string;
  beforeEach(async () => (namespace = await newNamespace('c-m-east', 'local')));

  async function start(args: string[], options?: StartOptions) {
    const { kubeconfigPath } = await sharedSandbox();
    return startCli(['run', '--kubeconfig', kubeconfigPath, '-n', namespace, ...args], options);
  }

  async function outputOf(command: string[], options?: StartOptions): Promise<string> {
    const { status, stdout, output } = await (
      await start(['--', ...command], { input: '', ...options })
    ).done;
    expect(status, output).to.equal(0);
    return stdout;
  }

  async function expectOnlyDownstream(collection: string): Promise<void> {
    expect((await direct('c-m-east').get(collection)).body.items).to.have.length(1);
    expect((await direct('local').get(collection)).body.items).to.have.length(0);
  }

  it('kubectl applies, with validation, and watches', async function () {
    const kubectl = needProgram(this, 'kubectl');
    const watch = await start(['--', kubectl, 'get', 'configmaps', '--watch']);
    await outputOf([kubectl, 'apply', '-f', '-'], { input: JSON.stringify(configMap('first')) });
    await watch.waitFor(/^first /m);
    await expectOnlyDownstream(configMaps(namespace));
    await direct('c-m-east').create(configMaps(namespace), configMap('second'));
    await watch.waitFor(/^second /m);
  });

  it('kubectl explains a type that only the downstream cluster has', async function () {
    const kubectl = needProgram(this, 'kubectl');
    await installGreetings('c-m-east');
    // The server publishes a new type's OpenAPI a moment after the type, and has no event for that.
    const script = `until "${kubectl}" explain greeting.spec; do :; done`;
    expect(await outputOf(['sh', '-c', script])).to.match(/message\s+<string>/);
  });

  it('helm installs a chart', async function () {
    await outputOf([needProgram(this, 'helm'), 'install', 'release', tempFolder(CHART)], {
      env: { HELM_KUBEAPISERVER: 'https://127.0.0.1:1' },
    });
    await expectOnlyDownstream(configMaps(namespace));
    await expectOnlyDownstream(`/api/v1/namespaces/${namespace}/secrets`);
  });

  it('the Python client creates and watches', async function () {
    const python = needPythonClient(this);
    expect(await outputOf([python, '-c', PYTHON_CLIENT])).to.equal('by-python\n');
    await expectOnlyDownstream(configMaps(namespace));
  });

  it('kube-controller-manager rolls out a Deployment', async function () {
    const manager = needProgram(this, 'kube-controller-manager');
    const apps = `/apis/apps/v1/namespaces/${namespace}`;
    const labels = { app: 'web' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web' }] } };
    for (const context of ['c-m-east', 'local']) {
      await direct(context).create(`${apps}/deployments`, {
        metadata: { name: 'web' },
        spec: { selector: { matchLabels: labels }, template },
      });
    }
    const flags = '--secure-port=0 --leader-elect=false --controllers=deployment-controller';
    await start(['--', 'sh', '-c', `exec "${manager}" --kubeconfig "$KUBECONFIG" ${flags}`]);
    await until('c-m-east', `${apps}/deployments/web`, ({ status }) => status.observedGeneration);
    await expectOnlyDownstream(`${apps}/replicasets`);
  });

  it('the example operator reconciles', async () => {
    await installGreetings('c-m-east');
    await createGreeting('c-m-east', namespace, 'hello');
    await (await start([OPERATOR])).waitFor(new RegExp(`reconciled ${namespace}/hello`));
    await untilReconciled('c-m-east', namespace, 'hello');
    await expectOnlyDownstream(configMaps(namespace));
  });
});
