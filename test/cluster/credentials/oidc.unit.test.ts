import { chmodSync, readFileSync, statSync } from 'node:fs';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { parse, stringify } from 'yaml';
import { explain } from '../../../src/base/errors.js';
import { Secret } from '../../../src/base/secret.js';
import type { LoginSurroundings } from '../../../src/cluster/credentials/credential.js';
import { OidcLogin } from '../../../src/cluster/credentials/oidc.js';
import { saveOidcTokens } from '../../../src/cluster/kubeconfig/save-tokens.js';
import { authority, configFor, connectTo, failureOf, save, startFarEnd } from '../../support/far-end.js';

const idToken = (name: string, seconds: number) =>
  `e30.${Buffer.from(JSON.stringify({ exp: Math.floor(Date.now() / 1000) + seconds })).toString('base64url')}.${name}`;

/** A provider whose refresh tokens are good once, and that wants the client's secret in the form. */
async function setUp(fields: object = {}) {
  const [end, provider] = [await startFarEnd(), await startFarEnd()];
  const state = { issued: 0 };
  provider.answer = ({ url, body }, response) => {
    if (url === '/realm/.well-known/openid-configuration') {
      return response.end(JSON.stringify({ token_endpoint: `${provider.origin}/token` }));
    }
    const form = Object.fromEntries(new URLSearchParams(body.toString()));
    if (form.client_secret !== 'a&b') return response.writeHead(401).end('{"error":"invalid_client"}');
    if (form.refresh_token !== `r${state.issued}`) {
      return response
        .writeHead(400)
        .end(JSON.stringify({ error: 'invalid_grant', error_description: form.refresh_token }));
    }
    const serial = ++state.issued;
    return response.end(
      JSON.stringify({ id_token: idToken(`id${serial}`, 3600), refresh_token: `r${serial}` }),
    );
  };
  const config = {
    'idp-issuer-url': `${provider.origin}/realm/`,
    'idp-certificate-authority-data': btoa(authority.cert),
    'client-id': 'kube',
    'client-secret': 'a&b',
    'id-token': idToken('old', -60),
    'refresh-token': 'r0',
    ...fields,
  };
  const text = `# mine\n${stringify(configFor(end.origin, { 'auth-provider': { name: 'oidc', config } }))}`;
  const names = () => end.tokens().map((token) => token!.split('.')[2]);
  return { end, state, text, names, kubeconfig: save(text.replace('r0\n', 'r0 # keep\n')) };
}

describe('an OIDC login', () => {
  it('refreshes an expired token and changes nothing but the tokens in the file', async () => {
    const { end, text, kubeconfig, names } = await setUp();
    chmodSync(kubeconfig, 0o600);
    await (await connectTo(kubeconfig)).status();
    expect(names()).to.deep.equal(['id1']);
    const expected = text
      .replace(/id-token: .*/, `id-token: "${end.tokens()[0]}"`)
      .replace('r0\n', '"r1" # keep\n');
    expect(readFileSync(kubeconfig, 'utf8')).to.equal(expected);
    expect(statSync(kubeconfig).mode & 0o777).to.equal(0o600);
  });

  it('uses a fresh token as it is, and refreshes each time that it is rejected', async () => {
    const { end, kubeconfig, names } = await setUp({ 'id-token': idToken('saved', 3600) });
    const { status } = await connectTo(kubeconfig);
    for (const good of ['saved', 'id1', 'id2']) {
      end.acceptOnly((token) => token.endsWith(good));
      expect(await status()).to.equal(200);
    }
    expect(names()).to.deep.equal(['saved', 'saved', 'id1', 'id1', 'id2']);
  });

  it('spends a refresh token once when two connections share the user', async () => {
    const { state, kubeconfig } = await setUp({ 'id-token': undefined });
    const both = [await connectTo(kubeconfig), await connectTo(kubeconfig)];
    expect(await Promise.all(both.map(({ status }) => status()))).to.deep.equal([200, 200]);
    expect(state.issued).to.equal(1);
  });

  it('names a refusal without the token', async () => {
    const { connection } = await connectTo((await setUp({ 'refresh-token': 'revoked' })).kubeconfig);
    expect(explain(await failureOf(connection.login())))
      .to.match(/invalid_grant.*Log in again/)
      .and.not.include('revoked');
  });

  it('says so when there is nothing to refresh with', async () => {
    const { connection } = await connectTo((await setUp({ 'refresh-token': undefined })).kubeconfig);
    expect((await failureOf(connection.login())).message).to.include('has no refresh-token');
  });
});

describe('a saved ID token', () => {
  it('gives its expiry whatever else it claims, and has none if it is opaque', () => {
    const expiryOf = (token: string) => {
      const provider = { issuer: 'https://idp.test', clientId: 'k', user: { name: 'u', file: '' } };
      const login = new OidcLogin(provider, { now: Date.now } as LoginSurroundings);
      return login.noticeSaved({ ...provider, idToken: new Secret(token) })!.expiresAt;
    };
    const claims = fc.dictionary(fc.string({ unit: 'grapheme' }), fc.jsonValue());
    const seconds = fc.integer({ min: 2 ** 32, max: 2 ** 33 });
    fc.assert(
      fc.property(claims, seconds, fc.stringMatching(/^[!-~]+$/), (others, exp, opaque) => {
        const payload = Buffer.from(JSON.stringify({ ...others, exp })).toString('base64url');
        expect([expiryOf(`e30.${payload}.c2ln`), expiryOf(opaque)]).to.deep.equal([exp * 1000, undefined]);
      }),
      { seed: 3 },
    );
  });
});

describe('saving OIDC tokens', () => {
  const withTokens = (config: object) => ({
    users: [{ name: 'u', user: { 'auth-provider': { config } } }],
    last: 1,
  });
  const styles = fc.constantFrom<(value: object) => string>(
    (value) => JSON.stringify(value),
    (value) => JSON.stringify(value, null, 2),
    (value) => stringify(value, { nullStr: '' }),
    (value) => stringify(value).replaceAll('\n', '\r\n'),
    (value) => stringify(value, { defaultStringType: 'BLOCK_FOLDED', defaultKeyType: 'PLAIN' }),
    (value) => stringify(value, { collectionStyle: 'flow' }),
  );

  it('keeps every other value, in any style of file', async () => {
    const old = fc.constantFrom(undefined, null, '', 'old');
    const file = save('');
    await fc.assert(
      fc.asyncProperty(styles, old, fc.string(), fc.string(), async (style, before, id, refresh) => {
        save(style(withTokens({ 'id-token': before, 'refresh-token': 'r0', other: 'x' })), file);
        const tokens = { 'id-token': id, 'refresh-token': refresh };
        await saveOidcTokens({ name: 'u', file }, 'r0', tokens);
        expect(parse(readFileSync(file, 'utf8'))).to.deep.equal(withTokens({ ...tokens, other: 'x' }));
      }),
      { seed: 3 },
    );
  });

  it('leaves a newer login alone', async () => {
    const file = save(withTokens({ 'refresh-token': 'newer' }));
    await failureOf(saveOidcTokens({ name: 'u', file }, 'r0', { 'id-token': 'a', 'refresh-token': 'b' }));
    expect(JSON.parse(readFileSync(file, 'utf8'))).to.deep.equal(withTokens({ 'refresh-token': 'newer' }));
  });
});
