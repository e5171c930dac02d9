import { join } from 'node:path';
import { expect } from 'chai';
import { stringify } from 'yaml';
import { KdevproxyError } from '../../../src/base/errors.js';
import { connect } from '../../../src/cluster/access.js';
import { resolveRemotes } from '../../../src/cluster/kubeconfig/resolve.js';
import { closeAfterTest, tempFolder } from '../../support/cleanup.js';
import {
  alice,
  authority,
  bob,
  certificateFields,
  configFor,
  type FarEnd,
  setEnv,
  startFarEnd,
  steeredPlugin,
} from '../../support/far-end.js';
import { run } from '../../support/processes.js';
import { needProgram } from '../../support/programs.js';

const ID_TOKEN = `e30.${Buffer.from('{"exp":4102444800}').toString('base64url')}.c2ln`;
const oidc = {
  'auth-provider': {
    name: 'oidc',
    config: { 'idp-issuer-url': 'https://idp.test', 'client-id': 'k', 'id-token': ID_TOKEN },
  },
};
const sideFiles = () => ({
  'ca.pem': authority.cert,
  'bob.crt': bob.cert,
  'bob.key': bob.key,
  token: ' from-file\r\n',
});

interface Case {
  /** `KUBECONFIG` lists the names that start with "config", in order. */
  files: Record<string, object | string | Buffer>;
  /** `@` at the start of a value stands for the folder. */
  flags?: Record<string, string | boolean>;
  /** Both are to refuse it. Otherwise both have to get through. */
  refused?: true;
}

const one = (config: object | string | Buffer, flags?: Case['flags']): Case => ({ files: { config }, flags });
const refused = (config: object | string, flags?: Case['flags']): Case => ({
  ...one(config, flags),
  refused: true,
});
const noCa = { 'certificate-authority-data': null };

function twoContexts(url: string) {
  const config = configFor(`${url}/one`);
  config.clusters.push({ ...configFor(`${url}/two`).clusters[0]!, name: 'zwei ü' });
  config.users.push({ name: 'zwei ü', user: { token: 'second' } });
  config.contexts.push({ name: 'zwei ü', context: { cluster: 'zwei ü', user: 'zwei ü' } });
  return config;
}

/** The layout of Rancher's download, whose CA is continued with backslashes. */
const rancherDownload = (url: string) => `apiVersion: v1
kind: Config
clusters:
- name: "east"
  cluster:
    server: "${url}/k8s/clusters/c-m-abc"
    certificate-authority-data: "${btoa(authority.cert)
      .match(/.{1,64}/g)!
      .join('\\\n      ')}"

users:
- name: "east"
  user:
    token: "kubeconfig-u-abc:s3cret"

contexts:
- name: "east"
  context:
    user: "east"
    cluster: "east"

current-context: "east"
`;

const CASES: Record<string, (url: string, plainUrl: string) => Case> = {
  "Rancher's download": (url) => one(rancherDownload(url)),
  'the download with CRLF and a BOM': (url) => one(`\uFEFF${rancherDownload(url).replaceAll('\n', '\r\n')}`),
  'the download in UTF-16': (url) =>
    one(Buffer.from(`\uFEFF${rancherDownload(url).replaceAll('\n', '\r\n')}`, 'utf16le')),
  'JSON with tabs': (url) => one(JSON.stringify(configFor(url), null, '\t')),
  'a second document': (url) =>
    one(`---\n${stringify(configFor(`${url}/a`))}---\n${stringify(configFor(`${url}/b`))}`),
  'a broken second document': (url) => one(`${stringify(configFor(`${url}/a`))}---\nkey: [`),
  'two files joined by cat': (url) =>
    one(stringify(configFor(`${url}/a`)) + stringify(configFor(`${url}/b`))),
  'anchors and merge keys': (url) =>
    one(`base: &base {token: merged}\n${stringify(configFor(url)).replace('token: first', '<<: *base')}`),
  'a quoted CA continued without indentation': (url) =>
    one(rancherDownload(url).replaceAll('\\\n      ', '\\\n')),
  'a list in brackets that closes at the margin': (url) =>
    one(rancherDownload(url).replace('    token:', '    as-groups: [\n]\n    token:')),
  'a list in brackets whose items are not indented': (url) =>
    one(
      rancherDownload(url).replace(
        '    token:',
        '    as: ann\n    as-groups: [\n    a,\n    b\n    ]\n    token:',
      ),
    ),
  'a comment that touches a quote': (url) => one(rancherDownload(url).replace('s3cret"', 's3cret"# new')),
  'a tab after a colon and at a line end': (url) =>
    one(rancherDownload(url).replace('token: ', 'token:\t').replace('Config', 'Config\t')),
  'a token in a block scalar': (url) =>
    one(rancherDownload(url).replace(/token: "(.*)"/, 'token: >-\n      $1')),
  'a CA in a block scalar': (url) =>
    one(
      rancherDownload(url).replace(/data: "([^"]*)"/, (_, ca) => `data: |\n      ${ca.replaceAll('\\', '')}`),
    ),
  'a context named like a date': (url) => one(rancherDownload(url).replaceAll('"east"', '2024-01-02')),
  'a YAML 1.1 directive': (url) => one(`%YAML 1.1\n---\n${rancherDownload(url)}`),
  'old Mac line ends': (url) => one(rancherDownload(url).replaceAll('\n', '\r')),
  'a comment before the first document marker': (url) => one(`# mine\n---\n${rancherDownload(url)}...\n`),
  'a key with nothing after it': (url) => one(`preferences:\nextensions:\n${rancherDownload(url)}`),
  'no kind and no apiVersion': (url) => one({ ...configFor(url), kind: undefined, apiVersion: undefined }),
  'another kind': (url) => refused({ ...configFor(url), kind: 'Pod' }),

  'a trailing slash': (url) => one(configFor(`${url}/k8s/clusters/c-x/`)),
  'a prefix with a colon': (url) => one(configFor(`${url}/clusters/root:org`)),
  'a prefix with a space and an accent': (url) => one(configFor(`${url}/my clustér`)),
  'a query after the prefix': (url) => one(configFor(`${url}/prefix?x=1`)),
  'a password in the URL': (url) => one(configFor(url.replace('//', '//me:p%40ss@'))),
  'plain HTTP, which gets no token': (_, plain) => one(configFor(`${plain}/p`)),
  'plain HTTP with --token': (_, plain) => one(configFor(plain), { token: 'flag' }),
  'a server without a scheme': (_, plain) => one(configFor(plain.slice(7))),
  'a server without a scheme but with a path': (_, plain) => refused(configFor(`${plain.slice(7)}/p`)),
  'tls-server-name': (url) => one(configFor(url, undefined, { 'tls-server-name': 'cluster.test' })),
  '--server drops tls-server-name': (url) =>
    one(configFor('https://old.test', undefined, { 'tls-server-name': 'wrong.test' }), {
      server: `${url}/new`,
    }),
  '--tls-server-name': (url) => one(configFor(url), { tlsServerName: 'cluster.test' }),
  'a wrong tls-server-name': (url) => refused(configFor(url, undefined, { 'tls-server-name': 'wrong.test' })),
  'insecure, spelled "yes"': (url) =>
    one(
      stringify(configFor(url, undefined, { ...noCa, 'insecure-skip-tls-verify': true })).replace(
        ': true',
        ': yes',
      ),
    ),
  'insecure beside a CA': (url) => refused(configFor(url, undefined, { 'insecure-skip-tls-verify': true })),
  'the insecure flag drops the CA': (url) =>
    one(configFor(url, undefined, { 'certificate-authority-data': btoa(bob.cert) }), {
      insecureSkipTlsVerify: true,
    }),
  'the insecure flag set to false': (url) =>
    one(configFor(url, undefined, { ...noCa, 'insecure-skip-tls-verify': true }), {
      insecureSkipTlsVerify: false,
    }),
  'the CA flag replaces the data': (url) =>
    one(configFor(url, undefined, { 'certificate-authority-data': btoa(bob.cert) }), {
      certificateAuthority: '@/ca.pem',
    }),
  'a CA as file and as data': (url) =>
    refused(configFor(url, undefined, { 'certificate-authority': 'ca.pem' })),
  'no CA': (url) => refused(configFor(url, undefined, noCa)),
  'paths relative to the file': (url) =>
    one(
      configFor(
        url,
        { 'client-certificate': 'bob.crt', 'client-key': './bob.key' },
        { ...noCa, 'certificate-authority': 'ca.pem' },
      ),
    ),

  '--context': (url) => one(twoContexts(url), { context: 'zwei ü' }),
  '--cluster': (url) => one(twoContexts(url), { cluster: 'zwei ü' }),
  '--user': (url) => one(twoContexts(url), { user: 'zwei ü' }),
  'an unknown --user': (url) => refused(twoContexts(url), { user: 'nobody', token: 'flag' }),
  'an unknown --context': (url) => refused(twoContexts(url), { context: 'nowhere' }),
  'flags alone': (url) => ({
    files: {},
    flags: { server: `${url}/p`, token: 'flag', certificateAuthority: '@/ca.pem' },
  }),
  'a missing user, with --token': (url) => one({ ...configFor(url), users: null }, { token: 'flag' }),
  'the first current-context of a list': (url) => ({
    files: { config1: { 'current-context': 'zwei ü', users: null }, config2: twoContexts(url) },
  }),
  'the first entry of a name, whole': (url) => ({
    files: { config1: configFor(`${url}/a`, certificateFields(alice)), config2: configFor(`${url}/b`) },
  }),
  'an empty file in the list': (url) => ({
    files: { config1: '', config2: '# nothing\n', config3: configFor(url) },
  }),
  'a broken file in the list': (url) => ({
    files: { config1: configFor(url), config2: 'a: [' },
    refused: true,
  }),
  "paths relative to each entry's own file": (url) => ({
    files: {
      'config.d/users': { users: [{ name: 'u', user: { tokenFile: '../token' } }] },
      config2: configFor(url, undefined, { ...noCa, 'certificate-authority': 'ca.pem' }),
    },
  }),
  '--kubeconfig beats the list': (url) => ({
    files: { config: configFor(`${url}/a`), other: configFor(`${url}/b`) },
    flags: { kubeconfig: '@/other' },
  }),
  'a broken entry that is not used': (url) => {
    const config = configFor(url);
    config.users.push({ name: 'old', user: { 'client-certificate': '/gone', exec: {} } });
    config.contexts.push({ name: 'old', context: { cluster: 'gone', user: 'old' } });
    return one(config);
  },
  'a name twice in one file': (url) =>
    refused({ ...configFor(url), users: [...configFor(url).users, ...configFor(url).users] }),

  'tokenFile beats token': (url) => one(configFor(url, { token: 'inline', tokenFile: 'token' })),
  '--token against token': (url) => one(configFor(url), { token: 'flag' }),
  '--token against tokenFile': (url) => one(configFor(url, { tokenFile: 'token' }), { token: 'flag' }),
  'token beside a missing tokenFile': (url) => one(configFor(url, { token: 'inline', tokenFile: 'gone' })),
  'a missing tokenFile': (url) => refused(configFor(url, { tokenFile: 'gone' })),
  'username and password': (url) => one(configFor(url, { username: 'zoë', password: 'p:w' })),
  '--token against a password': (url) =>
    refused(configFor(url, { username: 'a', password: 'b' }), { token: 'flag' }),
  'tokenFile against a password': (url) =>
    refused(configFor(url, { username: 'a', password: 'b', tokenFile: 'token' })),
  'a certificate and a token': (url) => one(configFor(url, { ...certificateFields(alice), token: 'too' })),
  'certificate flags replace the files': (url) =>
    one(configFor(url, { 'client-certificate': 'gone', 'client-key': 'gone' }), {
      clientCertificate: '@/bob.crt',
      clientKey: '@/bob.key',
    }),
  'a certificate without a key': (url) => refused(configFor(url, { 'client-certificate': 'bob.crt' })),
  'a certificate with the wrong key': (url) =>
    refused(configFor(url, certificateFields({ ...alice, key: bob.key }))),
  'exec with null lists': (url) => one(configFor(url, steeredPlugin({ token: 'exec' }, { env: null }).user)),
  'exec that gives a certificate': (url) =>
    one(configFor(url, steeredPlugin({ clientCertificateData: alice.cert, clientKeyData: alice.key }).user)),
  'exec with a relative command': (url) => ({
    files: {
      config: configFor(
        url,
        steeredPlugin({}, { command: './bin/login', args: null, env: [{ name: 'T', value: 'env' }] }).user,
      ),
      'bin/login': `#!/bin/sh\necho '{"apiVersion":"client.authentication.k8s.io/v1beta1","status":{"token":"'$T'"}}'`,
    },
  }),
  'exec that answers in YAML': (url) => ({
    files: {
      config: configFor(url, steeredPlugin({}, { command: './login' }).user),
      login: `#!/bin/sh\necho 'apiVersion: client.authentication.k8s.io/v1beta1\nkind: ExecCredential\nstatus:\n  token: yaml\n  expirationTimestamp: 2100-01-01T00:00:00Z'`,
    },
  }),
  '--token against exec': (url) =>
    one(configFor(url, steeredPlugin({ token: 'exec' }).user), { token: 'flag' }),
  'a certificate against exec': (url) =>
    one(configFor(url, { ...steeredPlugin({ token: 'exec' }).user, ...certificateFields(alice) })),
  'exec v1 without interactiveMode': (url) =>
    refused(
      configFor(
        url,
        steeredPlugin({ token: 'exec' }, { apiVersion: 'client.authentication.k8s.io/v1' }).user,
      ),
    ),
  'exec v1alpha1': (url) =>
    refused(
      configFor(
        url,
        steeredPlugin({ token: 'exec' }, { apiVersion: 'client.authentication.k8s.io/v1alpha1' }).user,
      ),
    ),
  OIDC: (url) => one(configFor(url, oidc)),
  '--token against OIDC': (url) => one(configFor(url, oidc), { token: 'flag' }),
  'OIDC and a certificate': (url) => one(configFor(url, { ...oidc, ...certificateFields(alice) })),
  'as-groups without as': (url) => refused(configFor(url, { token: 't', 'as-groups': ['g'] })),
};

function takeCall(...ends: FarEnd[]) {
  const [call] = ends.flatMap((end) => end.seen.splice(0));
  if (!call) return 'no call';
  const { url, headers, client, serverName } = call;
  return {
    host: headers.host,
    path: url.split('?')[0],
    authorization: headers.authorization,
    client,
    serverName,
  };
}

const asFile = (content: Case['files'][string]) =>
  typeof content === 'string' || Buffer.isBuffer(content) ? content : stringify(content);

describe('the same kubeconfig through kubectl and through us', () => {
  let kubectl: string;
  before(function () {
    kubectl = needProgram(this, 'kubectl');
  });

  const askKubectl = (flags: object, KUBECONFIG: string) => {
    const args = Object.entries(flags).map(
      ([name, value]) => `--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}=${value}`,
    );
    return run(kubectl, ['version', ...args], { env: { KUBECONFIG, HOME: tempFolder() } });
  };

  async function askUs(flags: any, KUBECONFIG: string): Promise<void> {
    setEnv({ KUBECONFIG });
    const { remotes } = await resolveRemotes({ ...flags, contexts: flags.context });
    await closeAfterTest(await connect(remotes[0]!, {})).unguardedClient.send('GET', '/version');
  }

  for (const [title, build] of Object.entries(CASES)) {
    it(title, async () => {
      const ends = [await startFarEnd(), await startFarEnd({ tls: false })] as const;
      const { files, flags = {}, ...expected } = build(ends[0].origin, ends[1].origin);
      const folder = tempFolder({
        ...sideFiles(),
        ...Object.fromEntries(Object.entries(files).map(([name, content]) => [name, asFile(content)])),
      });
      const listed = ['missing', ...Object.keys(files).filter((name) => name.startsWith('config'))];
      const list = `${listed.map((name) => join(folder, name)).join(':')}:`;
      const located = JSON.parse(JSON.stringify(flags).replaceAll('"@/', `"${folder}/`));

      const { stderr } = await askKubectl(located, list);
      const theirs = takeCall(...ends);
      expect(theirs === 'no call', `kubectl said: ${stderr}`).to.equal(!!expected.refused);
      await askUs(located, list).catch((error) => {
        if (!expected.refused || !(error instanceof KdevproxyError)) throw error;
      });
      expect(takeCall(...ends)).to.deep.equal(theirs);
    });
  }

  it('tells a plugin the same about the cluster', async () => {
    const end = await startFarEnd();
    const plugin = steeredPlugin(undefined, { provideClusterInfo: true });
    const extensions = [
      { name: 'client.authentication.k8s.io/exec', extension: { audience: 'a', tries: 2 } },
    ];
    const cluster = { 'tls-server-name': 'cluster.test', 'disable-compression': true, extensions };
    const path = join(
      tempFolder({ config: stringify(configFor(`${end.origin}/k8s/clusters/c-x`, plugin.user, cluster)) }),
      'config',
    );
    await askKubectl({}, path);
    await askUs({}, path);
    const [theirs, ours] = plugin.runs();
    expect(ours).to.deep.equal(theirs);
    expect(ours.spec.cluster.server).to.equal(`${end.origin}/k8s/clusters/c-x`);
  });
});
