import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { stringify } from 'yaml';
import { explain, KdevproxyError } from '../../../src/base/errors.js';
import type { Credential } from '../../../src/cluster/credentials/credential.js';
import { parseExecCredential } from '../../../src/cluster/credentials/exec-credential.js';
import { pemBlocks } from '../../../src/cluster/kubeconfig/pem.js';
import { resolveRemotes } from '../../../src/cluster/kubeconfig/resolve.js';
import { parseServerUrl } from '../../../src/cluster/kubeconfig/server-url.js';
import { tempFolder } from '../../support/cleanup.js';
import { authority, configFor, failureOf, save, setEnv } from '../../support/far-end.js';
import { ROOT } from '../../support/processes.js';

const FOLDER = `${ROOT}fixtures/kubeconfigs`;
const kubeconfig = `${FOLDER}/rancher.yaml`;
const seeded = { seed: 3, numRuns: 300 };

describe('resolving targets', () => {
  it('gives the current context, and lists the others', async () => {
    const { remotes, contexts } = await resolveRemotes({ kubeconfig });
    expect(remotes).to.have.length(1);
    expect(remotes[0]).to.include({
      context: 'équipe east',
      namespace: 'shop',
      basePath: '/k8s/clusters/c-m-abc12345',
    });
    expect(contexts.map(({ server }) => server)).to.deep.equal([
      'https://rancher.test',
      'https://rancher.test/k8s/clusters/c-m-abc12345',
      'https://[fd00::10]:6443',
    ]);
  });

  it('gives each named context once, with -n or the default namespace', async () => {
    const { remotes } = await resolveRemotes({ kubeconfig, contexts: ['east-node1', 'rancher', 'rancher'] });
    expect(remotes.map(({ namespace }) => namespace)).to.deep.equal(['default', 'default']);
    expect(remotes[0]!.tls.ca).to.deep.equal({ file: `${FOLDER}/certs/east.pem` });
    expect((await resolveRemotes({ kubeconfig, namespace: 'mine' })).remotes[0]!.namespace).to.equal('mine');
  });

  it('looks in the home folder last, and never falls back to a default server', async () => {
    setEnv({ KUBECONFIG: '', HOME: tempFolder({ '.kube/config': readFileSync(kubeconfig) }) });
    expect((await resolveRemotes({})).remotes[0]!.context).to.equal('équipe east');
    setEnv({ HOME: tempFolder() });
    expect(explain(await failureOf(resolveRemotes({})))).to.match(
      /no kubeconfig found.*\.kube\/config.*--sandbox/,
    );
  });

  it('passes on whom the kubeconfig acts as', async () => {
    const user = { as: 'ann', 'as-uid': '7', 'as-groups': ['dev'], 'as-user-extra': { scopes: ['a'] } };
    const { remotes } = await resolveRemotes({ kubeconfig: save(configFor('https://a.test', user)) });
    expect(remotes[0]!.impersonation).to.deep.equal({
      user: 'ann',
      uid: '7',
      groups: ['dev'],
      extra: { scopes: ['a'] },
    });
  });

  it('prints no secret with a target', async () => {
    const config = configFor(
      'https://me:s3cret@a.test',
      { token: 's3cret' },
      { 'proxy-url': 'http://me:s3cret@proxy' },
    );
    const resolution = await resolveRemotes({
      kubeconfig: save(config),
      token: 's3cret',
      server: 'https://me:s3cret@b.test',
    });
    expect(inspect(resolution, { depth: 9 }) + JSON.stringify(resolution)).not.to.include('s3cret');
  });

  it('suggests the near name for an unknown context', async () => {
    const error = await failureOf(resolveRemotes({ kubeconfig, contexts: 'ranchr' }));
    expect([error.code, explain(error)].join()).to.match(
      /^UNKNOWN_CONTEXT.*rancher\.yaml.*Did you mean "rancher"/,
    );
  });

  const BROKEN: [string, () => object | string][] = [
    ['not valid YAML or JSON: .* line 2', () => 'users:\n- token: "s3cret'],
    ['is not a kubeconfig', () => 's3cret'],
    ['no context is defined', () => ''],
    ['no current-context is set', () => ({ ...configFor('https://a.test'), 'current-context': '' })],
    ['"token" must be text', () => configFor('https://a.test', { token: { s3cret: 1 } })],
    ['has no server', () => configFor('')],
    ['unknown key "sever". Did you mean server', () => configFor('', {}, { sever: 'https://a.test' })],
    ...['-----BEGIN PRIVATE KEY-----\ns3cret', `${btoa('-----BEGIN PRIVATE')}s3cret`].map(
      (key): [string, () => object] => [
        'Put it in client-key-data',
        () => configFor('https://a.test', { 'client-certificate': 'me.pem', 'client-key': key }),
      ],
    ),
    ['host or port is malformed', () => configFor('https://me:s3cret/@a.test')],
    ['"\\.\\." segment', () => configFor('https://a.test/k8s/clusters/c-x/%2e%2e/local')],
    ['the user "u" does not exist', () => ({ ...configFor('https://a.test'), users: [] })],
    [
      'config view --raw',
      () => configFor('https://a.test', {}, { 'certificate-authority-data': 'DATA+OMITTED' }),
    ],
    ['gke-gcloud-auth-plugin', () => configFor('https://a.test', { 'auth-provider': { name: 'gcp' } })],
    ['limit of 200 levels', () => '['.repeat(100_000)],
    ['limit of 500,000 words', () => '- a\n'.repeat(2 ** 21)],
    ['aliases expand too far', () => 'a: &a { <<: *a }'],
    ['limit of 16 MiB', () => '#'.repeat(17 * 2 ** 20)],
  ];
  for (const [expected, content] of BROKEN) {
    it(`names the file and says: ${expected}`, async () => {
      const path = save(content());
      const error = await failureOf(resolveRemotes({ kubeconfig: path }));
      expect(error.code).to.equal('INVALID_KUBECONFIG');
      expect(explain(error)).to.match(new RegExp(expected)).and.include(path).and.not.include('s3cret');
    });
  }

  it('meets any value in any field with a target or an error of ours', async () => {
    const fields = [
      'server',
      'token',
      'exec',
      'auth-provider',
      'as-groups',
      'extensions',
      'client-key-data',
      'proxy-url',
    ];
    const path = save('');
    await fc.assert(
      fc.asyncProperty(fc.constantFrom(...fields), fc.jsonValue(), async (field, value) => {
        save(configFor('https://a.test', { [field]: value }, { [field]: value }), path);
        await resolveRemotes({ kubeconfig: path }).catch((error) =>
          expect(error).to.be.instanceOf(KdevproxyError),
        );
      }),
      seeded,
    );
  });
});

describe('what a kubeconfig holds', () => {
  it("keeps a server's path byte for byte, without the trailing slash and the password", () => {
    const segment = fc.string({
      unit: fc.constantFrom('a', 'Z', '%2F', '%2f', '*', ':', '@', '{', '//a', '.a'),
      minLength: 1,
    });
    fc.assert(
      fc.property(
        fc.array(segment),
        fc.constantFrom('', '/', '//'),
        fc.constantFrom('', 'me:pw@'),
        (segments, end, user) => {
          const basePath = segments.map((each) => `/${each}`).join('');
          expect(parseServerUrl(`https://${user}A.test:443${basePath}${end}`)).to.include({
            origin: 'https://a.test',
            basePath,
          });
        },
      ),
      seeded,
    );
  });

  it('has its PEM blocks found among any text, indentation and line ends', () => {
    fc.assert(
      fc.property(fc.string(), fc.constantFrom('\n', '\r\n', '\r', ' \n\t', '\n\n'), (noise, lineEnd) => {
        const text = `${noise}\n${authority.cert.repeat(2).replaceAll('\n', lineEnd)}${noise}`;
        expect(pemBlocks(text, 'CERTIFICATE')).to.deep.equal([authority.cert, authority.cert]);
      }),
      seeded,
    );
  });

  it("reads a plugin's token and expiry from JSON or YAML, and quotes nothing of other output", () => {
    const time = fc.date({ min: new Date(0), max: new Date('2200-01-01'), noInvalidDate: true });
    const style = fc.constantFrom<(value: object) => string>(JSON.stringify, stringify);
    fc.assert(
      fc.property(fc.stringMatching(/^[!-~]+$/), time, style, fc.string(), (token, date, write, noise) => {
        const status = { token, expirationTimestamp: date.toISOString() };
        const { authorization, expiresAt } = parseExecCredential(write({ status }), 'v') as Credential;
        expect([authorization!.reveal(), expiresAt]).to.deep.equal([`Bearer ${token}`, date.getTime()]);
        expect(parseExecCredential(`${noise}s3cret${noise}`, 'v'))
          .to.be.a('string')
          .and.not.include('s3cret');
      }),
      seeded,
    );
  });

  it("turns a plugin's token into a valid header or refuses it", () => {
    fc.assert(
      fc.property(fc.string({ unit: 'binary' }), (token) => {
        const parsed = parseExecCredential(JSON.stringify({ status: { token } }), 'v');
        return (
          typeof parsed === 'string' || /^Bearer [\x20-\x7e\x80-\xff]+$/.test(parsed.authorization!.reveal())
        );
      }),
      seeded,
    );
  });
});
