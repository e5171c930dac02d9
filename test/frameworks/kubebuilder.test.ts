import { on } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect } from 'chai';
import { afterTest, tempFolder } from '../support/cleanup.js';
import { sparePort } from '../support/ports.js';
import { isRunning } from '../support/processes.js';
import {
  expectCleanEnd,
  needPrograms,
  pathWith,
  PATIENCE_MS,
  type Running,
  runInSandbox,
} from './support.js';
import { delveFolder, edit, writeKubebuilderProject } from './toolchains.js';

const CONTROLLER = 'internal/controller/widget_controller.go';
const WIDGET = 'widgets.v1.demo.example.com/one';

const widget = (name: string, spec = {}) => ({
  apiVersion: 'demo.example.com/v1',
  kind: 'Widget',
  metadata: { name },
  spec,
});

const reconciledBy = (running: Running, word: string) =>
  running.until(WIDGET, `jsonpath={.status.conditions[0].message}=${word}`);

async function project(folder = tempFolder()): Promise<string> {
  await writeKubebuilderProject(folder);
  return folder;
}

/** The scaffold's servers get ports that nothing else holds. */
async function onFreePorts(ours: string[], operators: string[] = []): Promise<string[]> {
  const webhooks = `--webhook-port=${await sparePort()}`;
  return [webhooks, ...ours, '--', webhooks, '--health-probe-bind-address=0', ...operators];
}

/** A client of Delve's JSON-RPC API, for one call at a time. */
function delveClient(port: number) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  afterTest(() => socket.destroy());
  const answers = on(
    createInterface(socket).on('error', () => {}),
    'line',
  );
  return async (method: string, argument: object) => {
    socket.write(JSON.stringify({ id: 1, method: `RPCServer.${method}`, params: [argument] }));
    const { result, error } = JSON.parse((await answers.next()).value[0]);
    if (error) throw new Error(error);
    return result;
  };
}

describe('kubebuilder', function () {
  this.timeout(PATIENCE_MS);
  before(function () {
    needPrograms(this, 'go', 'make');
  });

  it('serves its three webhooks, reaches Ready, follows saves and a new field, and cleans up', async () => {
    const cwd = await project();
    const running = runInSandbox(await onFreePorts(['.']), { cwd });
    await running.started();
    await running.waitFor(/Starting workers/);
    await running.create(widget('one'));
    expect(await running.field(WIDGET, '.spec.foo')).to.equal('defaulted');
    expect(await running.field('widgets.v2.demo.example.com/one', '.spec.foo')).to.equal('converted');
    expect((await running.tryCreate(widget('refused'))).stderr).to.include('that name is taken');
    await running.until(WIDGET, 'condition=Ready');

    edit(join(cwd, CONTROLLER), 'first-build', 'second-build');
    await running.waitFor(/reconciled by second-build/);
    expect(running.seen.stderr.match(/building: make/g)).to.have.length(1);

    edit(
      join(cwd, 'api/v1/widget_types.go'),
      'type WidgetSpec struct {',
      '$&\nSizes []int `json:"sizes,omitempty"`',
    );
    await running.waitFor(/Starting workers/, 3);
    await running.create(widget('two', { sizes: [7] }));
    expect(await running.field('widgets.v1.demo.example.com/two', '.spec.sizes')).to.equal('[7]');

    await running.kubectl('delete', WIDGET);
    await running.until('deployment/one', 'delete');
    await expectCleanEnd(running, 3);
    expect(running.servedWarm()).to.include.members(['deployments', 'widgets']);
  });

  it("runs in its Deployment's place, with the production arguments and permissions", async function () {
    needPrograms(this, 'bwrap');
    const cwd = await project();
    const args = ['--apply', 'config/default', '--deployment', 'widgets-system/widgets-controller-manager'];
    const webhooks = `--webhook-port=${await sparePort()}`;
    edit(join(cwd, 'config/default/manager_webhook_patch.yaml'), '--webhook-port=9443', webhooks);
    edit(join(cwd, 'config/default/manager_metrics_patch.yaml'), '=:8443', '=127.0.0.1:0');
    edit(join(cwd, 'config/manager/manager.yaml'), '=:8081', '=127.0.0.1:0');
    const running = runInSandbox([...args, webhooks, '.'], { cwd });
    await running.started();
    await running.waitFor(/Successfully acquired lease.*widgets-system/i);
    await running.create(widget('one'));
    await reconciledBy(running, 'first-build');
    expect(await running.field(WIDGET, '.spec.foo')).to.equal('defaulted');
    edit(join(cwd, CONTROLLER), 'first-build', 'second-build');
    await running.waitFor(/reconciled by second-build/);

    // Its role lets it create Deployments, until that is taken away.
    await running.kubectl('delete', 'clusterrolebinding/widgets-manager-rolebinding');
    await running.create(widget('two'));
    await running.waitFor(/forbidden: User \S+:widgets-system:widgets-controller-manager/);
    await expectCleanEnd(running, 2);
  });

  it('points to --in-pod when its Lease has no namespace, and leads with it', async function () {
    needPrograms(this, 'bwrap');
    const cwd = await project();
    const elect = async (...flags: string[]) =>
      runInSandbox(await onFreePorts([...flags, '--no-generate', '.'], ['--leader-elect']), { cwd });
    const crashing = await elect();
    await crashing.waitForCrash(/unable to find leader election namespace[^]*warning: .*--in-pod/);
    expect((await crashing.stop()).stderr).not.to.include('building: make');

    const leading = await elect('--in-pod');
    await leading.started();
    await leading.waitFor(/Successfully acquired lease/i);
    await expectCleanEnd(leading, 1);
  });

  it('stops at a breakpoint inside a go.work, and restarts from there at a save in another module', async () => {
    const cwd = tempFolder({
      'go.work': 'go 1.26.0\n\nuse (\n\t./operators/widgets\n\t./words\n)\n',
      'words/go.mod': 'module example.com/words\n\ngo 1.26.0\n',
    });
    const words = join(cwd, 'words/build/words.go');
    mkdirSync(join(words, '..'));
    writeFileSync(words, 'package build\n\nconst Word = "first-build"\n');
    const controller = join(await project(join(cwd, 'operators/widgets')), CONTROLLER);
    edit(controller, '"first-build"', 'build.Word');
    edit(controller, '"context"', '"context"\n\t"example.com/words/build"');
    const PATH = await pathWith('dlv', delveFolder);
    const port = await sparePort();
    const args = ['--no-generate', '--debug', '--debug-port', `${port}`, 'operators/widgets'];
    const running = runInSandbox(await onFreePorts(args), { cwd, env: { PATH } });
    await running.started();
    await running.waitFor(/Starting workers/);
    await running.create(widget('one'));
    await reconciledBy(running, 'first-build');

    const delve = delveClient(port);
    await delve('Command', { name: 'halt' });
    const { Pid } = await delve('ProcessPid', {});
    const functionName = 'example.com/widgets/internal/controller.(*WidgetReconciler).Reconcile';
    await delve('CreateBreakpoint', { Breakpoint: { functionName } });
    const stopping = delve('Command', { name: 'continue' });
    await running.kubectl('scale', 'deployment/one', '--replicas=2');
    expect((await stopping).State.currentThread.file).to.equal(controller);
    const name = await delve('Eval', { Scope: { GoroutineID: -1 }, Expr: 'req.Name' });
    expect(name.Variable.value).to.equal('one');

    edit(words, 'first-build', 'second-build');
    await running.waitFor(/reconciled by second-build/);
    const { Pid: nextPid } = await delveClient(port)('Command', { name: 'halt' }).then(({ State }) => State);
    expect([isRunning(Pid), isRunning(nextPid)]).to.eql([false, true]);
    await expectCleanEnd(running, 2);
    expect(isRunning(nextPid)).to.equal(false);
  });
});
