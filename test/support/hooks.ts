import { endRun, endTest } from './cleanup.js';

export const mochaHooks = { afterEach: endTest, afterAll: endRun };
