import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { KdevproxyError } from '../../src/base/errors.js';
import { silentLogger } from '../../src/base/logger.js';
import { detect } from '../../src/project/detect.js';
import { shellCommands } from '../../src/project/survey/shell.js';
import type { BuildTools } from '../../src/runner/plan.js';
import { damaged, seeded } from '../support/arbitraries.js';
import { tempFolder } from '../support/cleanup.js';
import { needProgram } from '../support/programs.js';

/** Detects a project with no real toolchain, and gives its build steps and its command. */
async function planned(folder: string, output = '') {
  const env = { PATH: join(folder, 'tools'), XDG_CACHE_HOME: tempFolder() };
  const steps: string[] = [];
  const plan = await detect(folder, { env, hasBuild: false, hasWatch: false });
  const run: BuildTools['run'] = async (label, _, how) => {
    if (!how?.isQuiet) steps.push(label);
  };
  return {
    steps,
    command: await plan.build({
      cause: { type: 'start' },
      folder,
      logger: silentLogger,
      run,
      capture: async () => output,
    }),
  };
}

const MAIN = 'package main\nfunc main() {}';
const TOOLS = { 'tools/go': '#!/bin/sh', 'tools/make': '#!/bin/sh', 'tools/cargo': '#!/bin/sh' };

describe("the readers of a project's files", () => {
  it('find the generator targets that make knows', async function () {
    const make = needProgram(this, 'make');
    const cwd = tempFolder({ ...TOOLS, 'go.mod': '', 'main.go': MAIN });
    const rules = ['%:', '%: other ## help', '% :', '%\tout/a.yaml:', 'x.go %:', '  %:'];
    const others = [
      '% := 1',
      '% ::= 1',
      '% = a:b',
      '# %:',
      'pre-%:',
      '%-docs:',
      'all: %',
      'run:\n\t@echo %: x',
    ];
    const line = fc
      .tuple(fc.constantFrom(...rules, ...others), fc.constantFrom('generate', 'manifests'))
      .map(([form, name]) => form.replace('%', name));
    const property = fc.asyncProperty(fc.array(line, { maxLength: 4 }), async (lines) => {
      writeFileSync(join(cwd, 'Makefile'), [...lines, 'other:', ''].join('\n'));
      const known = ['generate', 'manifests'].filter(
        (target) => spawnSync(make, ['-rn', target], { cwd }).status === 0,
      );
      expect((await planned(cwd)).steps.slice(0, -1)).to.eql(
        known.length > 0 ? [`make ${known.join(' ')}`] : [],
      );
    });
    await fc.assert(property, seeded(60));
  });

  it("find Go's main package behind comments, and pass over tools", async () => {
    const folder = tempFolder({ ...TOOLS, 'go.mod': '', 'cmd/a.go': '', 'other/main.go': MAIN });
    const heads = fc.array(
      fc.constantFrom('', '// package main', '/* Licence */', '//go:build linux', '//go:build ignore'),
    );
    const names = fc.constantFrom('main', 'main // import "x"', 'mainline', 'cmd');
    const property = fc.asyncProperty(
      heads,
      names,
      fc.constantFrom('\n', '\r\n'),
      async (head, name, end) => {
        writeFileSync(join(folder, 'cmd/a.go'), [...head, `package ${name}`, 'func main() {}'].join(end));
        const isMain = name.split(' ')[0] === 'main' && !head.includes('//go:build ignore');
        expect((await planned(folder)).steps).to.eql([isMain ? 'go build ./cmd' : 'go build ./other']);
      },
    );
    await fc.assert(property, seeded(100));
  });

  it("find the default program among cargo's messages", async () => {
    const folder = tempFolder({
      ...TOOLS,
      'Cargo.toml': '[package]\nname = "op"\ndefault-run = \'chosen\'',
      'src/main.rs': '',
      'src/bin/chosen.rs': '',
    });
    const built = (name: string) => JSON.stringify({ executable: `/my target/${name}` });
    const noise = fc.array(
      fc.oneof(fc.string(), fc.json(), fc.constantFrom(built('op'), '{"executable":null}')),
    );
    const property = fc.asyncProperty(noise, noise, async (before, after) => {
      const { command } = await planned(folder, [...before, built('chosen'), ...after].join('\n'));
      expect(command.program).to.equal('/my target/chosen');
    });
    await fc.assert(property, seeded(200));
  });

  it('split a command into the words that sh gives it', () => {
    const piece = fc.constantFrom(
      'a',
      '-x=1',
      "'b $A'",
      '"c $A"',
      '"d\\"e"',
      '\\ ',
      '${A}',
      '"${B:-f}"',
      "''",
      'é#',
    );
    const word = fc.array(piece, { minLength: 1, maxLength: 3 }).map((pieces) => pieces.join(''));
    const gap = fc.constantFrom(' ', '\t', ' \\\n ');
    const property = fc.property(fc.array(word, { minLength: 1 }), gap, (words, space) => {
      const script = `A=v; printf '%s|' ${words.join(space)} 2>/dev/null # done`;
      const [{ words: read }] = shellCommands(script, '/');
      expect(`${read.slice(2).join('|')}|`).to.equal(
        spawnSync('/bin/sh', ['-c', script], { env: {} }).stdout.toString(),
      );
    });
    fc.assert(property, seeded(60));
  });

  it('read on past a quote that is never closed', () => {
    expect(shellCommands(`a; echo "${'$(b) $c '.repeat(200)}`, '/').map(({ words }) => words[0])).to.eql([
      'a',
      'echo',
    ]);
  });

  it('give a command or a message for any package.json', async () => {
    const folder = tempFolder({ 'op.js': '' });
    const whole = { main: 'op.js', bin: { op: 'op.js' }, scripts: { start: 'node op.js', build: 'true' } };
    const manifests = fc.oneof(damaged(whole), damaged({ main: 'op.js' }), fc.jsonValue({ maxDepth: 1 }));
    const property = fc.asyncProperty(manifests, (manifest) => {
      writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
      return planned(folder).then(
        ({ command }) => ['/bin/sh', process.execPath].includes(command.program),
        (error) => error instanceof KdevproxyError,
      );
    });
    await fc.assert(property, seeded(300));
  });
});
