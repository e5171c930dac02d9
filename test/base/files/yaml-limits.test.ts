import { expect } from 'chai';
import { explain } from '../../../src/base/errors.js';
import { manifestsIn, parseManifests } from '../../../src/base/files/manifests.js';
import { parseYaml } from '../../../src/base/files/yaml.js';
import { failureOf } from '../../support/far-end.js';

const lines = (count: number, line: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => line(index)).join('\n');

// At these sizes, time that grows with the square of the file is far past the tests' own limit.
describe('large YAML', () => {
  it('may have 60,000 anchors and as many aliases and keys', () => {
    const text = `${lines(60_000, (n) => `a${n}: &a${n} ${n}`)}\n${lines(60_000, (n) => `b${n}: *a${n}`)}`;
    const [value]: any[] = parseYaml(text, 'f', { noun: 'file', code: 'INVALID_FILE', maxBytes: 0 });
    expect(value.b59999).to.equal(59_999);
  });

  it('can be aborted between its documents', async () => {
    const stop = new AbortController();
    setImmediate(() => stop.abort());
    const reading = manifestsIn('kind: Role\nrules: [a, b]\n---\n'.repeat(500_000), 'f', stop.signal);
    expect((await reading.catch((error) => error)).name).to.equal('AbortError');
  });

  const laughs = lines(12, (n) => `a${n}: &a${n} [${n === 0 ? 'x' : `*a${n - 1},`.repeat(9)}]`);
  for (const [text, reason] of [
    [laughs, 'aliases expand too far'],
    [`a: &a ${'x'.repeat(100_000)}\nb: [${'*a,'.repeat(100_000)}]`, 'aliases expand too far'],
    [`[${'a,'.repeat(3_000_000)}]`, 'limit of 2,000,000 words'],
    ['- '.repeat(10_000), 'limit of 200 levels'],
  ] as const) {
    it(`is refused: ${reason}`, async () => {
      expect(explain(await failureOf((async () => parseManifests(text, 'f'))()))).to.include(reason);
    });
  }
});
