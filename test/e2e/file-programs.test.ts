import { join } from 'node:path';
import { expect } from 'chai';
import { readConfigFile } from '../../src/cli/config-file.js';
import { tempFolder } from '../support/cleanup.js';
import { failureOf } from '../support/far-end.js';
import { runCli } from '../support/processes.js';
import { scriptedCluster } from '../support/proxied.js';

describe('the programs that kdevproxy.yaml names', () => {
  const fileWith = (yaml: string) => join(tempFolder({ 'kdevproxy.yaml': yaml }), 'kdevproxy.yaml');

  it('reads an entry of `operators` by the rules of the whole file', async () => {
    const path = fileWith(
      'operators:\n  a:\n    operator: op\n    args:\n    generate: no\n    debugPort: 40000\n    env: |-\n      A=1\n      B=2',
    );
    expect(await readConfigFile(path)).to.eql({
      operators: {
        a: { operator: join(path, '../op'), generate: false, debugPort: 40_000, env: ['A=1', 'B=2'] },
      },
    });
  });

  it('takes a block of arguments line by line, and refuses a line that may be one argument or two', async () => {
    expect(await readConfigFile(fileWith('args: |\n  run\n  --name=a b\n'))).to.eql({
      args: ['run', '--name=a b'],
    });
    for (const yaml of ['args: run -v', 'buildFlags: -tags all', 'operators: { a: { args: run -v } }'])
      expect((await failureOf(readConfigFile(fileWith(yaml)))).message).to.include(
        'one argument with spaces',
      );
  });

  async function project() {
    const echo = '#!/bin/sh\necho "$PLACE $*"\n';
    const root = tempFolder({
      'kdevproxy.yaml': `operators:
        a: { operator: a, args: [own], env: { PLACE: a }, build: "true; test -x a" }
        b: { operator: b }`,
      a: echo,
      b: echo,
      'sub/empty': '',
    });
    const env = { KUBECONFIG: (await scriptedCluster()).kubeconfig };
    return (folder: string, ...args: string[]) =>
      runCli(['run', '--no-watch', ...args], { cwd: join(root, folder), env });
  }

  it("builds an entry in the file's folder, and finds it by its path", async () => {
    const run = await project();
    expect((await run('sub', '--only', 'a')).stdout).to.equal('a own\n');
    expect((await run('sub', '../a')).stdout).to.equal('a own\n');
  });

  it('gives the arguments after -- to the one entry that starts, and refuses them for several', async () => {
    const run = await project();
    expect((await run('.', '--only', 'a', '.', '--', 'typed')).stdout).to.equal('a typed\n');
    const { status, stderr } = await run('.', '.', '--', 'typed');
    expect([status, stderr.includes('--only')]).to.eql([2, true]);
  });
});
