// How long a whole check of a small operator takes, and its trials a minute. `npm run bench:check`.
import { fileURLToPath } from 'node:url';
import { checkOperator } from '../src/check/check.js';

const VAULTS = fileURLToPath(new URL('../fixtures/check', import.meta.url));
const SAMPLE = `${VAULTS}/config/samples/vault.yaml`;
const scenario = { crds: `${VAULTS}/config/crd`, step: [SAMPLE, `kubectl delete -f ${SAMPLE}`, SAMPLE] };

for (const jobs of [undefined, 1]) {
  const { trials, findings, seconds } = await checkOperator(`${VAULTS}/node`, { ...scenario, jobs });
  if (findings.length > 0) throw new Error(`a correct operator has a finding: ${JSON.stringify(findings)}`);
  const pace = Math.round((60 * trials) / seconds);
  console.log(
    `check with ${jobs ? 'one job' : 'the default jobs'}: ${trials} trials in ${Math.round(seconds)} s, ${pace} a minute`,
  );
}
