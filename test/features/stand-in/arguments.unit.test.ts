import { expect } from 'chai';
import { argumentsOf } from '../../../src/pod/arguments.js';
import { expand } from '../../../src/pod/variables.js';

const words = (line: string) => line.split(' ').filter(Boolean);

describe("the operator's share of a container's command line", () => {
  const CASES: [command: string, args: string, share: string | undefined][] = [
    ['', '--leader-elect', '--leader-elect'],
    ['', '/usr/local/bin/manager --dry-run', '--dry-run'],
    ['', './manager controller -v', 'controller -v'],
    ['', '/opt/bin/run_operator.sh', ''],
    ['', 'python -u main.py --all', '--all'],
    ['', 'kopf run handlers.py --verbose', '--verbose'],
    ['', 'node index.js --all', '--all'],
    ['', 'sh -c exec', undefined],
    ['', 'node --endpoint=/csi/csi.sock', 'node --endpoint=/csi/csi.sock'],
    ['', 'controller --verbose', 'controller --verbose'],
    ['', '/config/operator.yaml', '/config/operator.yaml'],
    ['', '/certs/tls.crt', '/certs/tls.crt'],
    ['', 'my-system/settings', 'my-system/settings'],
    ['/manager', '--leader-elect', '--leader-elect'],
    ['/manager --zap-devel', 'serve', '--zap-devel serve'],
    ['/sbin/tini -- /manager', '-v', '-v'],
    ['env A=1 python3 -u main.py', '--all', '--all'],
    ['python3.12 -m my_operator', '--all', '--all'],
    ['node --require ./trace.js index.js', '--all', '--all'],
    ['java -Xmx1g -jar operator.jar', '--all', '--all'],
    ['java -cp lib/* example.Main', '--all', '--all'],
    ['/usr/local/bin/helm-operator run', '--leader-elect', '--leader-elect'],
    ['/bin/sh /start.sh', '--all', '--all'],
    ['/bin/sh -ec', 'exec', undefined],
    ['npm run start', '--all', undefined],
    ['uv run main.py', '--all', undefined],
    ['kopf run /src/handlers.py', '--verbose -n $(NAMESPACE)', '--verbose -n $(NAMESPACE)'],
    ['python -m kopf', 'run -m a.b --module c --module=d --standalone', '--standalone'],
  ];
  for (const [command, args, share] of CASES) {
    it(`of "${command}" and "${args}" is ${share ?? 'unknown'}`, () => {
      expect(argumentsOf({ command: words(command), args: words(args) })?.join(' ')).to.equal(share);
    });
  }
});

describe('references to variables', () => {
  const known = new Map(Object.entries({ A: 'a', REF: '$(A)', EMPTY: '', DOLLARS: '$&$$' }));
  const CASES = {
    '$(A)-$(A)': 'a-a',
    '$(REF)': '$(A)',
    '$(DOLLARS)': '$&$$',
    'x$(EMPTY)y': 'xy',
    '$(MISSING)$()': '$(MISSING)$()',
    '$$(A)': '$(A)',
    '$$$(A)': '$a',
    $$$$: '$$',
    '$A ${A} $(A': '$A ${A} $(A',
    '$(A$(A))': '$(A$(A))',
  };
  for (const [text, expanded] of Object.entries(CASES))
    it(`make ${expanded} of ${text}`, () => expect(expand(text, known)).to.equal(expanded));
});
