import { join } from 'node:path';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { KdevproxyError } from '../../../src/base/errors.js';
import { type ConfigEnv, entryReader, parseEnvFile } from '../../../src/runner/environment/entries.js';
import type { EnvironmentOptions } from '../../../src/runner/environment/options.js';
import { tempFolder } from '../../support/cleanup.js';
import { failureOf } from '../../support/far-end.js';

const readEntries = (options: EnvironmentOptions & ConfigEnv) => entryReader(options)();
const parse = async (text: string) => Object.fromEntries(parseEnvFile(text, 'my.env'));

describe('environment entries', () => {
  it('lets the file win over the configuration, and -e over both', async () => {
    const folder = tempFolder({
      'a b.env': 'B=file\nC=file\nD=first',
      second: Buffer.from('\uFEFFD=second\r\n', 'utf16le'),
    });
    const entries = await readEntries({
      configEnv: { A: 'config', ' B ': 'config', C: 'config' },
      envFile: [join(folder, 'a b.env'), join(folder, 'second')],
      env: ['', '  ', 'C=old', ' C =x=y', 'EMPTY=', 'SPACED= a '],
    });
    expect(Object.fromEntries(entries)).to.eql({
      A: 'config',
      B: 'file',
      C: 'x=y',
      D: 'second',
      EMPTY: '',
      SPACED: ' a ',
    });
  });

  it('says where a bad entry stands, and does not quote it', async () => {
    const messages = await Promise.all(
      [
        readEntries({ env: ['A=1', '', '=hunter2'] }),
        readEntries({ env: 'hunter2' }),
        readEntries({ configEnv: { A: '1', ' ': 'hunter2' } }),
        parse('A="one\ntwo"\n\n =hunter2'),
        parse('A=1\r\nhunter2'),
        parse('MY NAME=hunter2'),
        parse('A="hunter2\nB=2'),
      ].map(async (work) => (await failureOf(work)).message),
    );
    expect(messages).to.eql([
      'entry 3 of --env has no name',
      'entry 1 of --env has no "="',
      'entry 2 of "env" in the configuration file has no name',
      'line 4 of the env file my.env has no name',
      'line 2 of the env file my.env has no "="',
      'line 1 of the env file my.env has a space, "=" or an invisible character in its name',
      'line 1 of the env file my.env has a quote that is not closed, or text after the closing quote',
    ]);
  });

  it('reads an env file as people write it', async () => {
    const lines = [
      '# note',
      'export A = 1 # why',
      'URL=http://h/#top?a=b',
      'EMPTY=',
      'Q="a # b\\nc" # why',
      "PEM='x",
      '=y',
      "z'",
      'export=2',
    ];
    expect(await parse(lines.join('\r\n'))).to.eql({
      A: '1',
      URL: 'http://h/#top?a=b',
      EMPTY: '',
      Q: 'a # b\nc',
      PEM: 'x\n=y\nz',
      export: '2',
    });
  });

  it('gives back whatever was written in single quotes', async () => {
    const values = fc.string({ unit: fc.constantFrom('a', ' ', '=', '#', '\n', '"', '`', '$', 'é') });
    const files = fc.dictionary(fc.stringMatching(/^[A-Z][A-Z0-9_]*$/), values, { noNullPrototype: true });
    await fc.assert(
      fc.asyncProperty(files, fc.constantFrom('\n', '\r\n', ' # note\n\n'), async (entries, separator) => {
        const text = Object.entries(entries)
          .map(([name, value]) => `${name}='${value}'`)
          .join(separator);
        expect(await parse(text)).to.eql(entries);
      }),
      { seed: 4925, numRuns: 500 },
    );
  });

  it('gives back the last value of each -e, whatever it holds', async () => {
    const entry = fc.tuple(fc.constantFrom('A', 'b.c', '__proto__'), fc.constantFrom('', ' '), fc.string());
    await fc.assert(
      fc.asyncProperty(fc.array(entry), async (entries) => {
        const env = entries.flatMap(([name, pad, value]) => [pad, `${pad}${name}${pad}=${value}`]);
        expect(await readEntries({ env })).to.eql(new Map(entries.map(([name, , value]) => [name, value])));
      }),
      { seed: 4925, numRuns: 500 },
    );
  });

  it('answers any text with valid entries or a line number', async () => {
    const texts = fc.string({
      unit: fc.constantFrom('A', '=', '"', "'", '\\', '\n', '\r', ' ', '#', '\0', 'export '),
      maxLength: 30,
    });
    await fc.assert(
      fc.asyncProperty(texts, (text) =>
        parse(text).then(
          (entries) =>
            Object.entries(entries).every(
              ([name, value]) => /^[^\s=]+$/.test(name) && !(name + value).includes('\0'),
            ),
          (error) => error instanceof KdevproxyError && /^line \d+ /.test(error.message),
        ),
      ),
      { seed: 4925, numRuns: 2000 },
    );
  });
});
