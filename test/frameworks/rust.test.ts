import { join } from 'node:path';
import {
  copyOfFixture,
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

  it('runs the controller and not the CRD printer, reconciles and restarts', async () => {
    const cwd = copyOfFixture('kube-rs');
    const running = runInSandbox(['.'], { cwd, env: { CARGO_TARGET_DIR: join(CACHE, 'cargo') } });
    await running.started();
    await expectReconcileAndRestart(running, 'rust', join(cwd, 'src/main.rs'));
  });
});
