// `npm run test:rancher`: the contract, against the Rancher that KDEVPROXY_TEST_RANCHER names.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describeContract } from './contract.js';
import { rancherIn } from './target.js';

const { KDEVPROXY_TEST_RANCHER: kubeconfig, KDEVPROXY_TEST_RANCHER_AGENT: program } = process.env;
const runAgent = (verb: string) => (id: string) => promisify(execFile)(program!, [verb, id]);

describe('a real Rancher', () => {
  describeContract(() => {
    if (!kubeconfig) throw new Error('Set KDEVPROXY_TEST_RANCHER to the kubeconfig of a disposable Rancher.');
    const agent = program ? { stop: runAgent('stop'), start: runAgent('start') } : undefined;
    return rancherIn(
      kubeconfig,
      agent,
      async (role) => process.env[`KDEVPROXY_TEST_RANCHER_${role.toUpperCase().replace('-', '_')}`],
    );
  });
});
