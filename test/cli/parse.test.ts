import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { explain, KdevproxyError } from '../../src/base/errors.js';
import { kebabCase } from '../../src/base/options/spec.js';
import { parseCommandLine } from '../../src/cli/parse.js';
import { OPTIONS } from '../../src/session/options.js';
import { failureOf } from '../support/far-end.js';
import { ROOT, run, runCli } from '../support/processes.js';

const flagsOf = async (line: string) => (await parseCommandLine(line.split(' ')))!.flags;

describe('the command line', () => {
  for (const [line, flags] of Object.entries({
    'serve -p8080 -ndev': { port: 8080, namespace: 'dev' },
    'serve -n=dev --port=0': { port: 0, namespace: 'dev' },
    'serve -n 010 --context 1.10': { namespace: '010', context: ['1.10'] },
    'serve -n a -n b --context x --context y': { namespace: 'b', context: ['x', 'y'] },
    'serve --read-only=false --secure=1 --dry-run=server': { readOnly: false, secure: true, dryRun: true },
    'serve --dry-run=none --reject-paths=': { dryRun: false, rejectPaths: '' },
    'serve --append-server-path -v=8 --cache-dir x --match-server-version': { appendServerPath: true },
    'serve --token --read-only': { token: '--read-only' },
    'run --no-watch --no-release-leases --no-secure x': { watch: false, releaseLeases: false, secure: false },
    'run --watch a -e A=1 -e B= --grace 0.5 x': { watch: ['a'], env: ['A=1', 'B='], grace: 0.5 },
  })) {
    it(`reads "${line}"`, async () => expect(await flagsOf(line)).to.deep.equal(flags));
  }

  it('gives the operator to neither a switch nor a list before it', async () => {
    for (const before of [['--sandbox'], ['--crds', 'a']]) {
      expect((await parseCommandLine(['run', ...before, './op']))!.operator).to.equal('./op');
    }
  });

  for (const [line, message] of Object.entries({
    'serve --port abc': '--port has a wrong value. Give a port number',
    'serve --port 70000': '--port has a wrong value',
    'serve --dry-run=client': '--dry-run has a wrong value',
    'serve --read-onyl': 'unknown flag --read-onyl. Did you mean --read-only?',
    'serve --write-namespace=': '--write-namespace is empty',
    'serve --log-level loud': 'one of error, warn, info, debug',
    'sandbox --no-cluster': '--cluster is no switch',
    'serve --no-config': '--config is no switch',
    'serve -- ls': 'only `run`, `test` and `check` take arguments after --',
    'run kubectl get': 'go after `--`',
    serv: 'unknown command serv. Did you mean serve?',
  })) {
    it(`refuses "${line}"`, async () => expect(explain(await failureOf(flagsOf(line)))).to.include(message));
  }

  it('leaves what follows -- untouched', async () => {
    const property = fc.asyncProperty(
      fc.array(fc.oneof(fc.string(), fc.constantFrom('--', '--help', '1.10', '-n', '--port=x'))),
      async (rest) => void expect((await parseCommandLine(['run', '--', ...rest]))!.rest).to.deep.equal(rest),
    );
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });

  it('is read or refused in plain words, whatever is typed', async () => {
    const flag = fc.constantFrom(...OPTIONS.keys(), '__proto__', 'constructor').map(kebabCase);
    const value = fc.stringMatching(/^[a-z0-9=.,]{0,5}$/).filter((text) => text !== 'help');
    const word = fc.oneof(
      value,
      flag.map((name) => `--${name}`),
      flag.map((name) => `--no-${name}`),
      fc.tuple(flag, value).map(([name, text]) => `--${name}=${text}`),
    );
    const property = fc.asyncProperty(fc.array(word, { maxLength: 4 }), async (words) => {
      await parseCommandLine(['run', ...words]).catch((error) =>
        expect(error).to.be.instanceOf(KdevproxyError),
      );
    });
    await fc.assert(property, { seed: 2, numRuns: 300 });
  });

  it('prints its help and version on stdout', async () => {
    const [help, version] = await Promise.all([runCli(['run', '--help']), runCli(['--version'])]);
    expect(help.status).to.equal(0);
    expect(help.stdout).to.include('--rancher-cluster').and.include('Examples:');
    expect(version.stdout.trim()).to.equal(JSON.parse(readFileSync(`${ROOT}package.json`, 'utf8')).version);
  });

  it("is bundled without string-width, and prints the help that yargs's own measure gives", async () => {
    expect(readFileSync(`${ROOT}dist/command/bundle.js`, 'utf8').includes('RGI_Emoji')).to.equal(false);
    const script = `import { parseCommandLine } from '${pathToFileURL(ROOT).href}dist/cli/parse.js';
      await parseCommandLine(['run', '--help']);`;
    const plain = await run(process.execPath, ['--input-type=module', '-e', script]);
    expect((await runCli(['run', '--help'])).stdout).to.equal(plain.stdout);
  });

  it('exits 2 without a command', async () => {
    expect(await runCli([])).to.include({ status: 2, stdout: '' });
  });

  it('completes flags in bash', async () => {
    const script = `kdevproxy() { "$CLI" "$@"; }; eval "$(SHELL=bash kdevproxy completion)"
      COMP_WORDS=(kdevproxy serve --read); COMP_CWORD=2; _kdevproxy_yargs_completions; echo "\${COMPREPLY[@]}"`;
    const { stdout } = await run('bash', ['-c', script], {
      env: { CLI: `${ROOT}bin/kdevproxy.js`, SHELL: 'bash' },
    });
    expect(stdout.trim()).to.equal('--read-only');
  });
});
