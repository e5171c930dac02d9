import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { NEAR_FILES } from '../../src/project/python/sources.js';
import { tempFolder } from '../support/cleanup.js';
import { planned, refusal } from './support.js';

const HANDLER = 'import kopf\n@kopf.on.create("notes")\ndef f(**_): pass\n';
const PROGRAM = '#!/bin/sh\n';
const environment = (at: string) => ({
  [`${at}/pyvenv.cfg`]: '',
  [`${at}/bin/python`]: PROGRAM,
  [`${at}/bin/kopf`]: PROGRAM,
});

describe("a Python project's environment", () => {
  it("is a uv workspace's, whose other members are watched", async () => {
    const sibling = tempFolder({ 'flat/a.py': '', 'src/b.py': '' });
    const site = '.venv/lib/python3.12/site-packages';
    const files = {
      ...environment('.venv'),
      [`${site}/lib.pth`]: `import os\n${sibling}/src\n`,
      [`${site}/flat-1.dist-info/direct_url.json`]: `{"url":"file://${sibling}/flat","dir_info":{"editable":true}}`,
      [`${site}/copied-1.dist-info/direct_url.json`]: `{"url":"file://${sibling}","dir_info":{}}`,
      'pyproject.toml': '[tool.uv.workspace]\nmembers = ["packages/*"]',
      'packages/op/pyproject.toml': '',
      'packages/op/h.py': HANDLER,
    };
    for (const entry of ['packages/op', 'packages/op/h.py']) {
      const { build, plan } = await planned(files, entry);
      expect((await build()).start).to.equal('./.venv/bin/kopf run ./packages/op/h.py');
      expect((await plan.inputs!(undefined as never)).roots!.map(({ path }) => path)).to.have.members([
        join(sibling, 'src'),
        join(sibling, 'flat'),
      ]);
    }
  });

  it('is the one that Poetry names', async () => {
    const home = tempFolder(environment('env'));
    const PATH = tempFolder({ poetry: `${PROGRAM}[ "$*" = "env info --path" ] && echo ${home}/env` });
    const { build } = await planned({ 'pyproject.toml': '[tool.poetry]', 'h.py': HANDLER }, '', {
      env: { PATH },
    });
    expect((await build()).start).to.equal(`${home}/env/bin/kopf run ./h.py`);
  });

  it("is never that of another Python's kopf", async () => {
    const files = { 'poetry.lock': '', 'pyproject.toml': '', 'h.py': HANDLER };
    const lacksKopf = { python3: `${PROGRAM}exit 1` };
    const beside = tempFolder({ ...lacksKopf, kopf: '#!/opt/pipx/venvs/kopf/bin/python\n' });
    for (const PATH of [beside, `${tempFolder({ kopf: PROGRAM })}:${tempFolder(lacksKopf)}`])
      expect(await refusal(planned(files, '', { env: { PATH } }))).to.match(/python3 has no kopf/);
  });
});

describe('handlers in a subpackage, with no list of requirements', () => {
  const layouts: Record<string, string>[] = [
    { 'op/__init__.py': '', 'op/handlers/__init__.py': '', 'op/handlers/a.py': HANDLER },
    { 'op/handlers/a.py': `from ..util import b\n${HANDLER}`, 'op/util.py': '' },
    { 'src/op/handlers/a.py': `import op.util\n${HANDLER}`, 'src/op/util.py': '' },
  ];
  for (const files of layouts) {
    it(`are found in ${Object.keys(files).join(', ')}`, async () => {
      expect((await (await planned(files)).build()).start).to.equal('kopf run --module=op.handlers.a');
    });
  }
});

describe("a Python project's handlers", () => {
  const files = { 'a.py': HANDLER, 'b.py': '', 'c.py': '' };
  const modulesOf = ({ start }: { start: string }) => start.match(/\b\w(?=\.py)|(?<=--module=)\w/g);

  it('follow each save, which has only the saved files read unless their part has changed', async () => {
    const { folder, build, saved } = await planned(files);
    const write = (name: string, text: string) => writeFileSync(join(folder, name), text);
    expect(modulesOf(await build())).to.eql(['a']);
    write('c.py', HANDLER);
    write('a.py', `${HANDLER}# more`);
    expect(modulesOf(await build(saved('a.py')))).to.eql(['a']);
    expect(modulesOf(await build(saved('c.py')))).to.eql(['a', 'c']);
    write('d.py', HANDLER);
    expect(modulesOf(await build(saved('d.py')))).to.eql(['a', 'c', 'd']);
    rmSync(join(folder, 'c.py'));
    expect(modulesOf(await build(saved('c.py')))).to.eql(['a', 'd']);
    write('b.py', HANDLER);
    expect(modulesOf(await build({ type: 'asked' }))).to.eql(['a', 'b', 'd']);
  });

  it("include those that the user's build writes", async () => {
    const { folder, build } = await planned(files, '', { hasBuild: true });
    writeFileSync(join(folder, 'b.py'), HANDLER);
    expect(modulesOf(await build())).to.eql(['a', 'b']);
  });
});

describe('a large Python project', () => {
  const many = Object.fromEntries(Array.from({ length: NEAR_FILES }, (_, index) => [`lib/m${index}.py`, '']));
  const far = { ...environment('.venv'), ...many, 'main.py': 'import kubernetes', 'z/far/h.py': HANDLER };
  const CASES: [string, Record<string, string>, string][] = [
    ['lists kopf', { 'requirements.txt': 'kubernetes\nkopf' }, 'kopf run'],
    ['lists no dependencies', {}, 'kopf run'],
    ['names kopf near its top', { 'requirements.txt': 'kubernetes', 'a.py': 'import kopf' }, 'kopf run'],
    ['has no program near its top', { 'requirements.txt': 'kubernetes', 'main.py': '' }, 'kopf run'],
    ['does without kopf', { 'requirements.txt': 'kubernetes' }, 'python ./main.py'],
  ];
  for (const [title, files, start] of CASES) {
    it(`starts ${start} if it ${title}`, async () => {
      expect((await (await planned({ ...far, ...files })).build()).start).to.include(start);
    });
  }
});
