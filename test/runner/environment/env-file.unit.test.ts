import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { startChild } from '../../../src/base/processes/child.js';
import { startWatchdog } from '../../../src/base/processes/watchdog.js';
import { entryReader, parseEnvFile } from '../../../src/runner/environment/entries.js';
import { writeEnvFile } from '../../../src/runner/environment/written-file.js';
import { closeAfterTest, tempFolder } from '../../support/cleanup.js';
import { failureOf } from '../../support/far-end.js';
import { skip } from '../../support/programs.js';

const valuesIn = (text: string) => parseEnvFile(text, 'my.env').map(([, value]) => value);

/** The values of V0, V1 and so on, as sh reads the file. */
function valuesBySh(text: string, count: number): string[] {
  const variables = Array.from({ length: count }, (_, index) => `"$V${index}"`).join(' ');
  const input = `${text}\nprintf '%s\\0' ${variables}`;
  return execFileSync('/bin/sh', { input, encoding: 'utf8', cwd: tempFolder() }).split('\0').slice(0, -1);
}

const textOf = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });
const SEED = { seed: 4925, numRuns: 1000 };

describe('an env file', () => {
  it('gives what sh gives', () => {
    const bare = textOf('a', 'n', '=', '#', ':', '/', 'é', '\\ ', '\\"', "\\'", '\\\\', '\\$', '\\#', '\\\n');
    const single = (...more: string[]) =>
      textOf('a', ' ', '#', '"', '\\', '\\n', '$', '`', ...more).map((text) => `'${text}'`);
    const double = (...more: string[]) =>
      textOf('n', ' ', '#', "'", '{', '\\"', '\\\\', '\\$', '\\`', '\\t', "\\'", ...more).map(
        (text) => `"${text}"`,
      );
    const joined = (piece: fc.Arbitrary<string>) =>
      fc.array(piece, { maxLength: 3 }).map((all) => all.join(''));
    const quoted = fc.oneof(single('\n'), double('\n', '\\\n'));
    const word = fc.oneof(
      joined(fc.oneof(bare, single(), double())),
      fc.tuple(quoted, joined(fc.oneof(bare, quoted))).map((parts) => parts.join('')),
    );
    const lines = fc
      .sample(
        fc.tuple(fc.constantFrom('', '  ', 'export '), word, fc.constantFrom('', ' ', " # it's", '\n')),
        SEED,
      )
      .map(([before, value, after], index) => `${before}V${index}=${value}${after}`);
    const text = lines.join('\n');
    expect(valuesIn(text)).to.eql(valuesBySh(text, lines.length));
  });

  for (const [written, value] of [
    [String.raw`"{\"level\":\"debug\"}"`, '{"level":"debug"}'],
    [String.raw`"C:\\new"`, String.raw`C:\new`],
    [String.raw`'it'\''s'`, "it's"],
    [String.raw`{\"level\":1}`, '{"level":1}'],
    // A shell would expand, mangle or refuse the rest.
    [String.raw`"one\ntwo"`, 'one\ntwo'],
    ['"$HOME"', '$HOME'],
    ['{"level":"debug"}', '{"level":"debug"}'],
    [String.raw`C:\new\ `, 'C:\\new\\'],
    ['say "hi" # why', 'say "hi"'],
    ["it's", "it's"],
    ['`a "b"`', 'a "b"'],
  ]) {
    it(`reads ${written}, with any line ends`, () => {
      for (const end of ['\n', '\r\n', '\r'])
        expect(valuesIn(`A=${written}${end}B=that's${end}`)).to.eql([value, "that's"]);
    });
  }

  it('refuses a backslash at the end of a line where its meaning is in doubt', () => {
    expect(() => valuesIn('DIR=C:\\\nB=two words')).to.throw(/line 1 .* ends in a backslash/);
  });

  it("that --write-env wrote reads back whole, as it does in sh and with Node's --env-file", async () => {
    const usual = [`it's "so"\nW=1`, `{"a":"it's"}`, "it's $5\n", `-'"%s\\n\n`, '\'"`'.padStart(4, 'a')];
    const values = [...usual, ...fc.sample(textOf(...'an \t\r\n#=$`"\'\\{[é'.split(''), '\\n'), SEED)];
    const envFile = join(tempFolder(), 'ide.env');
    const leftOut: string[] = [];
    const all = values.map((value, index) => [`V${index}`, value] as const);
    await writeEnvFile(envFile, Object.fromEntries(all), (message) => leftOut.push(message.split(' ')[0]!));
    const kept = all.filter(([name]) => !leftOut.includes(name));
    expect(kept.slice(0, usual.length)).to.eql(all.slice(0, usual.length));
    for (const [name, value] of all)
      if (leftOut.includes(name)) expect(value).to.include("'").and.include('`');

    expect([...(await entryReader({ envFile })())]).to.eql(kept);
    expect(valuesBySh(`. '${envFile}'`, values.length)).to.eql(
      all.map(([name, value]) => (leftOut.includes(name) ? '' : value)),
    );
    const args = [`--env-file=${envFile}`, '-p', 'JSON.stringify(process.env)'];
    const { __CF_USER_TEXT_ENCODING: _, ...byNode } = JSON.parse(
      execFileSync(process.execPath, args, { env: {}, encoding: 'utf8' }),
    );
    expect(byNode).to.eql(
      Object.fromEntries(kept.map(([name, value]) => [name, value.replaceAll('\r', '')])),
    );
  });

  it('names a value that is too long for the system, and takes the longest that is not', async function () {
    if (process.platform !== 'linux') skip(this, 'only Linux limits a single variable');
    const read = (bytes: number) => entryReader({ env: ['A=1', 'BIG='.padEnd(bytes, 'x')] })();
    expect((await failureOf(read(131_072))).message).to.include('the variable BIG is too long');
    execFileSync('/bin/sh', ['-c', ':'], { env: Object.fromEntries(await read(131_071)) });
  });

  it('names the longest of values that are too long together', async () => {
    const many = Array.from({ length: 100 }, (_, index) => [`V${index}`, 'x'.repeat(100_000 + index)]);
    const command = { program: '/bin/sh', args: ['-c', ':'], cwd: '/' };
    const starting = startChild(command, Object.fromEntries(many), {}, closeAfterTest(startWatchdog()));
    expect((await failureOf(starting)).message).to.include('the longest variable is V99');
  });
});
