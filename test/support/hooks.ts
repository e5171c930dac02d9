import { endRun, endTest, removeFolders } from './cleanup.js';

// A worker of a parallel run gets `afterAll` after each file, and keeps its sandbox for the next. When it exits,
// the sandbox's watchdog ends that.
const isWorker = process.env.MOCHA_WORKER_ID !== undefined;
if (isWorker) {
  process.on('exit', removeFolders);
  // The pool sends this a second after it has asked for the exit, which would cut the removal short.
  process.on('SIGTERM', () => process.exit());
}
// A mocha that a test starts is no worker.
delete process.env.MOCHA_WORKER_ID;

// Each of the many Node children would parse the system's whole bundle at its boot. kdevproxy reads that one anyway.
if (process.env.NODE_EXTRA_CA_CERTS === '/etc/ssl/certs/ca-certificates.crt') {
  process.env.npm_config_cafile ??= process.env.NODE_EXTRA_CA_CERTS;
  delete process.env.NODE_EXTRA_CA_CERTS;
}

export const mochaHooks = {
  afterEach: endTest,
  async afterAll(this: Mocha.Context) {
    // Some of the folders to remove hold whole installations.
    this.timeout(300_000);
    if (!isWorker) await endRun();
  },
};
