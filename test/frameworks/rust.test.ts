import { join } from 'node:path';
import { expect } from 'chai';
import { run } from '../support/processes.js';
import {
  copyOfFixture,
  DEAD_PROXY,
  expectReconcileAndRestart,
  needPrograms,
  PATIENCE_MS,
  runInSandbox,
} from './support.js';
import { CACHE } from './toolchains.js';

describe('kube-rs', function () {
  this.timeout(PATIENCE_MS);
  before(function () {
    needPrograms(this, 'cargo');
  });

  it('runs the controller and not the CRD printer, reconciles and restarts, with a corporate proxy in the environment', async () => {
    const cwd = copyOfFixture('kube-rs');
    const fetched = await run('cargo', ['fetch', '--locked'], { cwd });
    expect(fetched.status, fetched.stderr).to.equal(0);
    const env = { ...DEAD_PROXY, CARGO_TARGET_DIR: join(CACHE, 'cargo') };
    const running = runInSandbox(['.'], { cwd, env });
    await running.started();
    await expectReconcileAndRestart(running, 'rust', join(cwd, 'src/main.rs'));
    expect(running.servedWarm()).to.include('notes');
  });
});
