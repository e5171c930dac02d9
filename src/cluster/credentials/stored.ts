import { KdevproxyError } from '../../base/errors.js';
import { MIB, readTextFile } from '../../base/files/text.js';
import { Secret } from '../../base/secret.js';
import { checkKeyPair, type ClientCertificate, describePem, readPem } from '../kubeconfig/pem.js';
import type { Login, Remote } from '../kubeconfig/remote.js';
import { bearer, type Credential } from './credential.js';

function checkedBearer(token: string, place: string): Secret {
  const header = bearer(token);
  if (header) return header;
  const problem = token.trim() ? 'has a line break or a control character inside' : 'is empty';
  throw new KdevproxyError('INVALID_KUBECONFIG', `${place} ${problem}`, {
    hint: 'It has to be the token alone, on one line.',
  });
}

async function readAuthorization({ login, source }: Remote): Promise<Secret | undefined> {
  const { token, tokenFile, basic } = login;
  if (basic) return new Secret(`Basic ${Buffer.from(basic.reveal()).toString('base64')}`);
  if (tokenFile) {
    try {
      const text = await readTextFile(tokenFile, { noun: 'token file', code: 'INVALID_FILE', maxBytes: MIB });
      return checkedBearer(text, `the token file ${tokenFile}`);
    } catch (error) {
      if (!token) throw error;
    }
  }
  const { user, overrides } = source;
  const place = user && !overrides.token ? `the token of the user "${user.name}" in ${user.file}` : '--token';
  return token && checkedBearer(token.reveal(), place);
}

async function readCertificate({ certificate }: Login): Promise<ClientCertificate | undefined> {
  if (!certificate) return undefined;
  const { cert, key } = certificate;
  const pair = checkKeyPair(await readPem(cert, 'client certificate'), await readPem(key, 'client key'));
  if (typeof pair !== 'string') return pair;
  const places = `${describePem(cert, 'client certificate')} with ${describePem(key, 'client key')}`;
  throw new KdevproxyError('INVALID_FILE', `cannot use ${places}: ${pair}`, {
    hint: 'Use a PEM certificate and its own key, without a passphrase.',
  });
}

/** The part of a login that is written down, in the kubeconfig or in files that it names. */
export async function readStoredCredential(remote: Remote): Promise<Credential> {
  return { authorization: await readAuthorization(remote), certificate: await readCertificate(remote.login) };
}
