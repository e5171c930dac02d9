import { delimiter, join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { sparePort } from '../support/ports.js';
import { expectCleanEnd, needPrograms, PATIENCE_MS, runInSandbox } from './support.js';
import { edit, writeKubebuilderProject } from './toolchains.js';

const WIDGET = 'widgets.v1.demo.example.com/one';
const NO_BUBBLEWRAP = '#!/bin/sh\necho "bwrap: not on this machine" >&2\nexit 1\n';

describe('kubebuilder where there is no bubblewrap, as on a Mac', function () {
  this.timeout(PATIENCE_MS);

  it("runs in its Deployment's place with --leader-elect, and finds its webhooks' certificate", async function () {
    needPrograms(this, 'go', 'make');
    const cwd = tempFolder();
    await writeKubebuilderProject(cwd);
    const webhooks = `--webhook-port=${await sparePort()}`;
    edit(join(cwd, 'config/default/manager_webhook_patch.yaml'), '--webhook-port=9443', webhooks);
    edit(join(cwd, 'config/default/manager_metrics_patch.yaml'), '=:8443', '=127.0.0.1:0');
    edit(join(cwd, 'config/manager/manager.yaml'), '=:8081', '=127.0.0.1:0');
    const PATH = `${tempFolder({ bwrap: NO_BUBBLEWRAP })}${delimiter}${process.env.PATH}`;
    const args = ['--apply', 'config/default', '--deployment', 'widgets-controller-manager', '--scale-down'];
    const running = runInSandbox([...args, webhooks, '.'], { cwd, env: { PATH } });
    await running.started();
    await running.waitFor(/Starting workers/);
    await running.create({
      apiVersion: 'demo.example.com/v1',
      kind: 'Widget',
      metadata: { name: 'one' },
      spec: {},
    });
    await running.until(WIDGET, 'jsonpath={.status.conditions[0].message}=first-build');
    expect(await running.field(WIDGET, '.spec.foo')).to.equal('defaulted');
    expect(running.seen.stderr).to.include('not on this machine').and.include('turning --leader-elect off');
    await expectCleanEnd(running, 1);
  });
});
