import { KdevproxyError } from '../base/errors.js';
import { type Answer, apiError } from '../kube/client.js';
import { serverOf } from '../kube/server-url.js';
import type { RemoteAccess } from './access.js';
import { noLoginError } from './kubeconfig/no-login.js';
import { explainRancherAnswer, isExpiredToken } from './rancher/answers.js';
import { loginAdvice } from './rancher/login-advice.js';

/** Asks for `/version`, and fails unless that shows a cluster that takes our login. */
export async function probe({ unguardedClient: client, remote }: RemoteAccess): Promise<Answer> {
  const answer = await client.send('GET', '/version');
  const { status } = answer;
  const server = serverOf(remote);
  const rancher = explainRancherAnswer(answer, remote);
  if (rancher) {
    const code = isExpiredToken(answer) ? 'LOGIN_FAILED' : 'UNREACHABLE';
    throw new KdevproxyError(code, `cannot use ${server}: ${rancher.message}`, {
      hint: rancher.hint,
      status,
    });
  }
  // An API server may deny /version to someone who can do all that the operator needs.
  if (status < 300 || (status === 403 && answer.body.includes('"/version'))) return answer;
  if (status === 401) {
    throw (
      noLoginError(remote, status) ??
      new KdevproxyError(
        'LOGIN_FAILED',
        `${server} refused the login of context ${remote.context} (status 401)`,
        {
          hint: loginAdvice(remote, 'the cluster'),
          status,
        },
      )
    );
  }
  throw new KdevproxyError(
    'UNREACHABLE',
    `cannot use ${server}: ${apiError('GET /version', answer).message}`,
    {
      hint: 'Check the server URL in the kubeconfig, or run `kdevproxy doctor`.',
      status,
    },
  );
}
