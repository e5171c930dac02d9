import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { runCli } from '../support/processes.js';
import { VAULTS } from './support.js';

// Every pattern in three languages, the twins and the rest are in test/frameworks/check.test.ts.
describe('kdevproxy check', function () {
  this.timeout(240_000);

  it('finds a planted bug, and holds nothing that is random against the operator', async () => {
    const report = join(tempFolder(), 'report.json');
    const scenario = ['check', 'node', '-e', 'BUG=crash', '--step', 'config/samples/vault.yaml'];
    const limits = ['--pattern', 'crash', '--jobs', '2', '--patience', '3s', '--report', report];
    const { status, stdout, stderr } = await runCli([...scenario, ...limits], { cwd: VAULTS });
    expect(status, stderr).to.equal(1);
    const { findings, ...counts } = JSON.parse(readFileSync(report, 'utf8'));
    expect(counts).to.include({ version: 1, trials: 6, skipped: 0, inconclusive: 0 });
    expect(findings).to.have.length(1);
    expect(findings[0]).to.deep.include({
      pattern: 'crash',
      step: 1,
      differences: [
        { kind: 'ConfigMap', namespace: 'default', name: 'main-disk', expected: 'present', got: 'absent' },
      ],
    });
    expect(findings[0].trigger).to.include({ verb: 'create', resource: 'configmaps', name: 'main-settings' });
    expect(stdout).to.contain(`--patience 3s --replay ${findings[0].id}\n`);
  });
});
