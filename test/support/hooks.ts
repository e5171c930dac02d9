import { endRun, endTest } from './cleanup.js';

export const mochaHooks = {
  afterEach: endTest,
  afterAll(this: Mocha.Context) {
    // Some of the folders to remove hold whole installations.
    this.timeout(300_000);
    return endRun();
  },
};
