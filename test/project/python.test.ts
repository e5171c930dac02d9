import { join } from 'node:path';
import { expect } from 'chai';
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
