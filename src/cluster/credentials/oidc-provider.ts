import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import { readAuthorities } from '../kubeconfig/pem.js';
import type { OidcProvider } from '../kubeconfig/remote.js';
import { type Fetched, fetchOnce, type FetchRequest } from '../routes/fetch.js';
import type { LoginSurroundings } from './credential.js';

const MAX_REDIRECTS = 5;

export const LOG_IN_AGAIN =
  'Log in again with the tool that wrote the kubeconfig; a running proxy picks that up.';

const json = <T extends v.ObjectEntries>(entries: T) => v.pipe(v.string(), v.parseJson(), v.object(entries));
const Discovery = json({ token_endpoint: v.pipe(v.string(), v.regex(/^https?:\/\//), v.url()) });
const Tokens = json({ id_token: v.nullish(v.string()), refresh_token: v.nullish(v.string()) });
/** Only the code is shown, because some providers repeat the token in their description. */
const Refusal = json({ error: v.pipe(v.string(), v.regex(/^[a-z_]{1,40}$/)) });

type Send = (url: URL, request?: FetchRequest) => Promise<Fetched>;

function failed({ issuer }: OidcProvider, problem: string, hint = LOG_IN_AGAIN): KdevproxyError {
  return new KdevproxyError('LOGIN_FAILED', `the OIDC provider ${issuer} ${problem}`, { hint });
}

async function tokenEndpoint(provider: OidcProvider, send: Send): Promise<URL> {
  const hint = 'Check idp-issuer-url in the kubeconfig.';
  let url = URL.parse(`${provider.issuer.replace(/\/$/, '')}/.well-known/openid-configuration`);
  for (let redirects = 0; url && redirects <= MAX_REDIRECTS; redirects++) {
    const { status, location, body }: Fetched = await send(url);
    const discovery = v.safeParse(Discovery, body);
    if (status === 200 && discovery.success) return new URL(discovery.output.token_endpoint);
    url = location ? URL.parse(location, url.href) : null;
  }
  throw failed(provider, 'does not name its token endpoint', hint);
}

/** Providers want the client's secret either in a header or in the form, so both are tried, as kubectl does. */
async function postRefresh(provider: OidcProvider, refreshToken: string, send: Send): Promise<Fetched> {
  const url = await tokenEndpoint(provider, send);
  const post = (fields: Record<string, string>, headers = {}) =>
    send(url, {
      headers: { 'Content-Type': 'application/x-www-form-urlencoded', ...headers },
      body: new URLSearchParams({
        grant_type: 'refresh_token',
        refresh_token: refreshToken,
        ...fields,
      }).toString(),
    });
  const { clientId } = provider;
  const secret = provider.clientSecret?.reveal();
  const pair = [clientId, secret ?? ''].map(encodeURIComponent).join(':');
  const first = await post({}, { Authorization: `Basic ${btoa(pair)}` });
  return first.status < 400 ? first : post({ client_id: clientId, ...(secret && { client_secret: secret }) });
}

/** Trades a refresh token for an ID token, and for the refresh token to use next time. */
export async function refreshTokens(
  provider: OidcProvider,
  refreshToken: string,
  surroundings: LoginSurroundings,
): Promise<{ idToken: string; refreshToken: string }> {
  const authorities = provider.ca && (await readAuthorities(provider.ca));
  const role = {
    name: 'the OIDC provider',
    hint: 'Check your network, and idp-issuer-url in the kubeconfig.',
  };
  const send: Send = (url, request) => fetchOnce(url, { ...surroundings, authorities, role }, request);
  const { status, body } = await postRefresh(provider, refreshToken, send);
  const tokens = v.safeParse(Tokens, body);
  if (status !== 200 || !tokens.success) {
    const refusal = v.safeParse(Refusal, body);
    throw failed(
      provider,
      `did not renew the login (${refusal.success ? refusal.output.error : `status ${status}`})`,
    );
  }
  const { id_token: idToken, refresh_token: next } = tokens.output;
  if (!idToken) throw failed(provider, 'sent no id_token', 'Log in again, and ask for the scope "openid".');
  return { idToken, refreshToken: next || refreshToken };
}
