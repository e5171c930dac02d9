import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { parse, stringify } from 'yaml';
import { explain, KdevproxyError } from '../../src/base/errors.js';
import { readConfigFile } from '../../src/cli/config-file.js';
import { mergeSettings } from '../../src/cli/settings.js';
import { OPTIONS } from '../../src/session/options.js';
import { tempFolder } from '../support/cleanup.js';
import { failureOf, save } from '../support/far-end.js';
import { ROOT, run } from '../support/processes.js';

const read = (content: string | Buffer) => readConfigFile(join(tempFolder({ config: content }), 'config'));

/** Format 1 with a key of each kind. Every later release must read it like this. */
const VERSION_1 = `${ROOT}fixtures/config/version-1.yaml`;

const WRONG = {
  'readonly: true': /"readonly" in .* is not an option. Did you mean readOnly\?/,
  'read-only: true': /Did you mean readOnly\?/,
  'port: eighty': /"port" in .* has a wrong value. Give a port number/,
  'dryRun: maybe': /Give true or false/,
  'namespace: [a, b]': /Give one text value/,
  'pins: {dev: {server: x}}': /a server and a uid/,
  '- context: dev': /must hold one mapping/,
  'env: [{name: A, value: b}]': /a list of NAME=value/,
  'version: 2': /Upgrade kdevproxy/,
};

describe('kdevproxy.yaml', () => {
  it('of version 1 is read whole, with paths relative to the file', async () => {
    const near = (path: string) => join(ROOT, 'fixtures/config', path);
    expect(await readConfigFile(VERSION_1)).to.deep.equal({
      context: ['dev', 'zürich lab'],
      namespace: '2024',
      port: 8080,
      grace: 2.5,
      readOnly: false,
      releaseLeases: false,
      writeNamespace: ['team-a'],
      crds: [near('config/my crds')],
      kubeconfig: near('../kubeconfigs/rancher.yaml'),
      env: { VERSION: '1.10', EMPTY: '' },
      fault: ['status=409,times=1', { delay: '2s', verb: 'list' }],
      pins: { dev: { server: 'https://rancher.example/k8s/clusters/c-m-abc', uid: '0123' } },
    });
  });

  const clean = '# mine\nnamespace: zürich\nreadOnly: true\n';
  for (const [how, content] of Object.entries({
    'CRLF and a BOM': `\uFEFF${clean.replaceAll('\n', '\r\n')}`,
    'UTF-16': Buffer.from(`\uFEFF${clean}`, 'utf16le'),
    'document markers and a key with no value': `---\n${clean}crds:\n---\n`,
    JSON: '{"namespace": "zürich", "readOnly": true}',
  })) {
    it(`is the same with ${how}`, async () => {
      expect(await read(content)).to.deep.equal({ namespace: 'zürich', readOnly: true });
    });
  }

  it('drops blank entries of a list of paths', async () => {
    expect(await read('crds:\n  -\n  - /a\n')).to.deep.equal({ crds: ['/a'] });
  });

  it('takes variables as a block of lines, and the last of two with one name', async () => {
    expect(await read('env: |-\n  A=1\n  B=2\n')).to.deep.equal({ env: ['A=1', 'B=2'] });
    expect(await read('env:\n  A: 1\n  A: 2\n')).to.deep.equal({ env: { A: '2' } });
  });

  it('may be empty', async () => expect(await read('# nothing yet\n')).to.deep.equal({}));

  for (const [content, message] of Object.entries(WRONG)) {
    it(`refuses "${content}"`, async () => expect(explain(await failureOf(read(content)))).to.match(message));
  }

  for (const content of ['writeNamespace:', 'writeNamespace: []', 'readOnly:', 'expectUid: ~']) {
    it(`does not take "${content}" for a guard that is off`, async () => {
      expect(explain(await failureOf(read(content)))).to.match(/ is empty\. Give it a value/);
    });
  }

  it('refuses arguments that belong to none of the `operators`', async () => {
    const failure = await failureOf(read('args: [-v]\noperators: {a: {operator: a}}'));
    expect(explain(failure)).to.match(/"args" in .* stands beside "operators"/);
  });

  it('refuses a key given twice, which could hide a guard', async () => {
    expect(explain(await failureOf(read('readOnly: true\nport: 1\nreadOnly: false\n')))).to.include(
      '"readOnly" is given twice',
    );
  });

  it('names the line of a syntax error without quoting it', async () => {
    const message = explain(await failureOf(read('port: 1\ntoken: "hunter2\n  x: [')));
    expect(message)
      .to.match(/line \d/)
      .and.not.include('hunter2');
  });

  it('is read or refused in plain words, whatever it holds', async () => {
    const path = join(tempFolder(), 'config');
    const mapping = fc.dictionary(
      fc.constantFrom(...OPTIONS.keys(), 'noWatch'),
      fc.jsonValue({ maxDepth: 2 }),
      { maxKeys: 2 },
    );
    const property = fc.asyncProperty(
      fc.oneof(
        mapping.map((value) => stringify(value)),
        fc.string(),
      ),
      async (text) => {
        await readConfigFile(save(text, path)).catch((error) =>
          expect(error).to.be.instanceOf(KdevproxyError),
        );
      },
    );
    await fc.assert(property, { seed: 4, numRuns: 300 });
  });

  describe('and the flags', () => {
    it('override a scalar and add to a list', () => {
      const merged = mergeSettings({ port: 1, crds: ['a'], readOnly: true }, { port: 2, crds: ['b'] });
      expect(merged).to.deep.include({ port: 2, crds: ['a', 'b'], readOnly: true });
    });

    it('never add up to more clusters or namespaces', () => {
      const file = { context: ['prod'], rancherCluster: ['east'], writeNamespace: ['a'] };
      const merged = mergeSettings(file, { context: ['dev'], writeNamespace: ['b'] });
      expect(merged)
        .to.deep.include({ contexts: ['dev'], writeNamespace: ['b'] })
        .and.not.have.property('rancherCluster');
      const { sandbox, contexts, rancherCluster, expectUid } = mergeSettings(
        { ...file, expectUid: 'x' },
        { sandbox: true },
      );
      expect([sandbox, contexts, rancherCluster, expectUid]).to.eql([true, undefined, undefined, undefined]);
    });
  });

  describe('has a JSON Schema that', () => {
    const schema = JSON.parse(readFileSync(`${ROOT}docs/kdevproxy.schema.json`, 'utf8'));
    const accepts = (text: string) => new Ajv({ allowUnionTypes: true }).validate(schema, parse(text));

    it('is what `npm run schema` writes', async () => {
      const { stdout } = await run('node', ['--import=tsx', 'bin/schema.mts'], { cwd: ROOT });
      expect(schema).to.deep.equal(JSON.parse(stdout));
    });

    it('agrees with the loader', () => {
      expect(accepts(readFileSync(VERSION_1, 'utf8'))).to.equal(true);
      expect(Object.keys(WRONG).filter(accepts)).to.deep.equal([]);
    });
  });
});
