import { KdevproxyError } from '../../base/errors.js';
import { serverOf } from '../../kube/server-url.js';
import { hasLogin } from './login.js';
import { describeTypo, type Remote } from './remote.js';

/** Why no credential is sent, and what to do. Nothing if one is. */
export function missingLogin({ login, source }: Remote): { cause: string; hint: string } | undefined {
  if (hasLogin(login)) return undefined;
  if (source.loginWithheld)
    return { cause: 'none is sent over plain HTTP', hint: "Start the server's URL with https://." };
  if (!source.user)
    return { cause: 'no user is chosen', hint: 'Add a user to the context, or pass --user or --token.' };
  const typo = source.typos.find(({ kind }) => kind === 'user');
  return {
    cause: `the user "${source.user.name}" in ${source.user.file} has no credential`,
    hint: typo
      ? describeTypo(typo)
      : 'Give it a token, a client certificate or an exec plugin, indented under `user:`.',
  };
}

/** For a server that has refused us: with no credential sent, none can have expired. */
export function noLoginError(remote: Remote, status?: number): KdevproxyError | undefined {
  const missing = missingLogin(remote);
  if (!missing) return undefined;
  const message = `${serverOf(remote)} wants a login, but ${missing.cause}`;
  return new KdevproxyError('LOGIN_FAILED', message, { hint: missing.hint, status });
}
