import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { runCli } from '../support/processes.js';
import { VAULTS } from './support.js';

const KUBECONFIG = JSON.stringify({
  clusters: [{ name: 'prod', cluster: { server: 'https://127.0.0.1:1' } }],
  users: [{ name: 'prod', user: { token: 'x' } }],
  contexts: [{ name: 'prod', context: { cluster: 'prod', user: 'prod' } }],
});

describe('check: bad input', () => {
  const cases: [args: string[], message: RegExp][] = [
    [['--context', 'prod'], /only on a sandbox, and --context prod names a real cluster/],
    [['--kubeconfig', 'config'], /only on a sandbox, and --kubeconfig names/],
    [['--no-sandbox'], /only on a sandbox/],
    [['--pattern', 'crahs'], /no pattern\. Give one of crash, error, lag, stale/],
    [['--shard', '0/2'], /Give it as in 2\/8/],
    [['--budget', '10'], /with its unit/],
    [['--jobs', '0'], /from 1 to 64/],
    [['--ignore-field', ':status'], /neither KIND nor KIND:PATH/],
    [['--report', 'out.txt'], /End it in \.json, \.xml or \.html/],
    [['--step', 'missing.yaml'], /missing\.yaml/],
    [['--step', 'empty.yaml'], /holds no Kubernetes object/],
    [['--debug'], /together with --replay/],
  ];
  for (const [args, message] of cases) {
    it(args.join(' '), async () => {
      const cwd = tempFolder({ config: KUBECONFIG, 'empty.yaml': '# nothing\n' });
      const { status, stderr } = await runCli(['check', `${VAULTS}/node`, ...args], {
        cwd,
        env: { KUBECONFIG: 'config' },
      });
      expect(stderr).to.match(message);
      expect(status).to.equal(2);
    });
  }
});
