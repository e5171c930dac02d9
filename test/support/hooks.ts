import { endRun, endTest, removeFolders } from './cleanup.js';

// A worker of a parallel run gets `afterAll` after each file, and keeps its sandbox for the next. When it exits,
// the sandbox's watchdog ends that.
const isWorker = process.env.MOCHA_WORKER_ID !== undefined;
if (isWorker) process.on('exit', removeFolders);
// A mocha that a test starts is no worker.
delete process.env.MOCHA_WORKER_ID;

export const mochaHooks = {
  afterEach: endTest,
  async afterAll(this: Mocha.Context) {
    // Some of the folders to remove hold whole installations.
    this.timeout(300_000);
    if (!isWorker) await endRun();
  },
};
