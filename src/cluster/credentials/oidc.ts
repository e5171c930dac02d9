import * as v from 'valibot';
import { explain, KdevproxyError } from '../../base/errors.js';
import { Secret } from '../../base/secret.js';
import { Turns } from '../../base/turns.js';
import type { OidcProvider } from '../kubeconfig/remote.js';
import { saveOidcTokens } from '../kubeconfig/save-tokens.js';
import { bearer, type Credential, isSameCredential, type LoginSurroundings } from './credential.js';
import { LOG_IN_AGAIN, refreshTokens } from './oidc-provider.js';

/** As in kubectl, a saved token that is about to expire is not tried. */
const EXPIRY_MARGIN_MS = 10_000;

const Claims = v.pipe(v.string(), v.parseJson(), v.object({ exp: v.number() }));

/** A refresh token may be good only once, so connections that share a file take turns and read it anew. */
const turnsByFile = new Map<string, Turns>();

function credentialOf(idToken: Secret | undefined): Credential | undefined {
  const token = idToken?.reveal() ?? '';
  const claims = v.safeParse(Claims, Buffer.from(token.split('.')[1] ?? '', 'base64url').toString());
  const authorization = bearer(token);
  return authorization && { authorization, expiresAt: claims.success ? claims.output.exp * 1000 : undefined };
}

/** The tokens of one OIDC login. They live here too, so that a kubeconfig that cannot be written still works. */
export class OidcLogin {
  readonly #surroundings: LoginSurroundings;
  #saved: OidcProvider;
  #tokens: Pick<OidcProvider, 'idToken' | 'refreshToken'>;

  constructor(provider: OidcProvider, surroundings: LoginSurroundings) {
    this.#saved = this.#tokens = provider;
    this.#surroundings = surroundings;
  }

  /** Takes over tokens that have changed in the file. Gives their credential if it is new and fresh. */
  noticeSaved(provider: OidcProvider): Credential | undefined {
    const isIn = ({ idToken, refreshToken }: Pick<OidcProvider, 'idToken' | 'refreshToken'>) =>
      idToken?.reveal() === provider.idToken?.reveal() &&
      refreshToken?.reveal() === provider.refreshToken?.reveal();
    const isKnown = isIn(this.#saved) || isIn(this.#tokens);
    this.#saved = provider;
    if (isKnown) return undefined;
    this.#tokens = provider;
    const credential = credentialOf(provider.idToken);
    return credential && this.#isFresh(credential) ? credential : undefined;
  }

  /** `reread` has to lead to `noticeSaved` if the file has changed. */
  credential(previous: Credential | undefined, reread: () => Promise<void>): Promise<Credential> {
    const { file } = this.#saved.user;
    if (!turnsByFile.has(file)) turnsByFile.set(file, new Turns());
    return turnsByFile.get(file)!.take(async () => {
      await reread();
      const known = credentialOf(this.#tokens.idToken);
      const isSpent = known && previous && isSameCredential({ ...previous, ...known }, previous);
      return known && this.#isFresh(known) && !isSpent ? known : this.#refresh(known);
    });
  }

  #isFresh({ expiresAt = Infinity }: Credential): boolean {
    return expiresAt - EXPIRY_MARGIN_MS > this.#surroundings.now();
  }

  async #refresh(known: Credential | undefined): Promise<Credential> {
    const provider = this.#saved;
    const used = this.#tokens.refreshToken?.reveal();
    if (!used && known && (known.expiresAt ?? Infinity) > this.#surroundings.now()) return known;
    const failed = (problem: string) =>
      new KdevproxyError('LOGIN_FAILED', `the OIDC login of the user "${provider.user.name}" ${problem}`, {
        hint: LOG_IN_AGAIN,
      });
    if (!used) throw failed('has expired and has no refresh-token');

    const { idToken, refreshToken } = await refreshTokens(provider, used, this.#surroundings);
    this.#tokens = { idToken: new Secret(idToken), refreshToken: new Secret(refreshToken) };
    const replaces = provider.refreshToken?.reveal() ?? '';
    await saveOidcTokens(provider.user, replaces, {
      'id-token': idToken,
      'refresh-token': refreshToken,
    }).catch((error: unknown) =>
      this.#surroundings.logger.warn(
        `the renewed OIDC login is not saved, so kubectl may need a new one: ${explain(error)}`,
      ),
    );
    const credential = credentialOf(new Secret(idToken));
    if (!credential) throw failed('was renewed with a malformed token');
    return credential;
  }
}
