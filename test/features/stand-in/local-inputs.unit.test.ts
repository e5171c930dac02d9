import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { expect } from 'chai';
import { optionsOf, unusableFinder } from '../../../src/features/stand-in/inputs/unusable.js';
import { underRoot, withoutElection } from '../../../src/features/stand-in/inputs/without-mounts.js';
import { forThisMachine } from '../../../src/pod/local-variables.js';
import { afterTest } from '../../support/cleanup.js';

const MOUNTS = [
  {
    path: '/etc/op',
    isWritable: false,
    files: [{ path: 'a/b.yaml', content: Buffer.alloc(0), mode: 0o644 }],
  },
  { path: '/scratch', isWritable: true, files: [] },
];

describe("a container's settings where its files are not mounted", () => {
  const PATHS = {
    '/etc/op': '/root/etc/op',
    '--config=/etc/op/a/b.yaml': '--config=/root/etc/op/a/b.yaml',
    '/etc/op/a:/usr/lib,/scratch/x': '/root/etc/op/a:/usr/lib,/root/scratch/x',
    'file:///etc/op/a': 'file:///root/etc/op/a',
    '/etc/operator': '/etc/operator',
    'https://scratch/etc/op': 'https://scratch/etc/op',
  };
  for (const [text, local] of Object.entries(PATHS))
    it(`make ${local} of ${text}`, () => expect(underRoot(text, MOUNTS, '/root')).to.equal(local));

  const ELECTIONS = {
    '--leader-elect -v': '-v',
    '-enable-leader-election=true': '-enable-leader-election=false',
    '--leader-elect=false --leader-election-id=a': '--leader-elect=false --leader-election-id=a',
    '--leader-elect --leader-election-namespace=a': '--leader-elect --leader-election-namespace=a',
  };
  for (const [line, local] of Object.entries(ELECTIONS)) {
    it(`make "${local}" of "${line}"`, () => {
      const words = line.split(' ');
      expect(words.flatMap((word) => withoutElection(word, words)).join(' ')).to.equal(local);
    });
  }
});

describe('the settings that would stop a program on this machine', () => {
  it('are a file that is nowhere, a port that is taken and a variable that is not set', async () => {
    const server = createServer().listen(0, '127.0.0.1');
    afterTest(() => server.close());
    await once(server, 'listening');
    const { port } = server.address() as AddressInfo;
    const usable = `run --config=/etc/op/a/b.yaml --cert-dir /etc/op/a/ --log-file=/scratch/log --shell-path=/bin/sh --metrics-path=/metrics --redis-addr=localhost:${port} --probe-bind-address=0 -v`;
    const unusable = `--config /etc/op/c.yaml --watches-file=/opt/none/watches.yaml --metrics-bind-address=:${port} --port ${port} --token=$(TOKEN)`;
    const whyUnusable = unusableFinder();
    const options = optionsOf(`${usable} ${unusable}`.split(' '));
    const reasons = await Promise.all(options.map(({ name, value }) => whyUnusable(name, value, MOUNTS)));
    expect(options.flatMap(({ words }, at) => (reasons[at] ? words : [])).join(' ')).to.equal(unusable);
  });
});

describe('the variables that load code', () => {
  const split = (names: string, value: string) =>
    forThisMachine(new Map(names.split(' ').map((name) => [name, value])));

  it("are each runtime's and loader's", () => {
    const names =
      'LD_PRELOAD LD_LIBRARY_PATH LD_AUDIT DYLD_INSERT_LIBRARIES BASH_ENV ENV _JAVA_OPTIONS JDK_JAVA_OPTIONS CLASSPATH NODE_PATH PYTHONHOME RUBYOPT PERL5OPT DOTNET_STARTUP_HOOKS ANSIBLE_FILTER_PLUGINS GIT_SSH_COMMAND';
    expect(split(names, '/opt/hook')).to.eql({ kept: {}, leftOut: names.split(' ') });
  });

  it('are not those that only look like them', () => {
    const names =
      'ENV LD_SDK_KEY NODE_NAME NODE_ENV JAVA_VERSION GOMEMLIMIT PYTHONUNBUFFERED ANSIBLE_GATHERING';
    expect(split(names, 'production').kept).to.have.keys(names.split(' '));
  });
});
