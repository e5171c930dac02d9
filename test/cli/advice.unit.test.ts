import { expect } from 'chai';
import { explain } from '../../src/base/errors.js';
import { parseCommandLine } from '../../src/cli/parse.js';
import { failureOf } from '../support/far-end.js';

describe('advice for a mistyped command line', () => {
  for (const [line, advice] of Object.entries({
    'proxy --port 1': 'unknown command proxy. Did you mean `kdevproxy serve`?',
    '--context dev proxy': 'unknown command proxy. Did you mean `kdevproxy serve`?',
    'docter --context dev': 'unknown command docter. Did you mean doctor?',
    'get pods -n run': 'Did you mean `kdevproxy run -- kubectl get ...`?',
    'kubectl get pods': 'Did you mean `kdevproxy run -- kubectl ...`?',
    '. --sandbox': 'Did you mean `kdevproxy run .`?',
    version: 'Did you mean `kdevproxy --version`?',
    'help run': 'Did you mean `kdevproxy COMMAND --help`?',
    'doctor dev': 'Did you mean --context dev?',
    '--port 1': 'give a command',
    'doctor --port 1': 'It is for `run`, `test` and `serve`, not for `doctor`',
    'serve 8080': 'Did you mean --port 8080?',
    'serve --poll': 'It is for `run`, `test` and `check`, not for `serve`',
    'serve --jsno': 'Did you mean --json?',
    'serve --no-secur': 'unknown flag --no-secur. Did you mean --no-secure?',
    'serve -context dev': 'unknown flag -context. Did you mean --context?',
    'serve -x': 'unknown flag -x. See `kdevproxy serve --help`',
    'serve -p 1 -v 2 --cache-dir x --no-version --no-help --jsno': 'unknown flag --jsno',
    'run ./op --constructor': 'unknown flag --constructor',
    'init . a,b': 'unknown argument a,b',
    'run go run .': 'go after `--`',
  })) {
    it(`answers "${line}"`, async () =>
      expect(explain(await failureOf(parseCommandLine(line.split(' '))))).to.include(advice));
  }
});
