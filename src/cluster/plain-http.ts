import { CleanupStack } from '../base/cleanup.js';
import { KdevproxyError } from '../base/errors.js';
import { silentLogger } from '../base/logger.js';
import { connect, type ConnectOptions } from './access.js';
import type { Remote } from './kubeconfig/remote.js';

const REDIRECTS = [301, 302, 307, 308];

/** Only a handshake tells: such a port may answer plain HTTP with an error, or just hang up. */
function speaksTls(remote: Remote, origin: string, route: ConnectOptions): Promise<boolean> {
  return CleanupStack.during(async (cleanup) => {
    const anonymous = { ...remote, origin, tls: { insecure: true }, login: {} };
    await cleanup.use(await connect(anonymous, { ...route, logger: silentLogger })).probe('tls');
    return true;
  }).catch(() => false);
}

/** For a server whose `/version` gave `failure`. Fails if the cause is that its URL is plain HTTP. */
export async function checkScheme(remote: Remote, route: ConnectOptions, failure: unknown): Promise<void> {
  const { protocol, hostname, host, port } = new URL(remote.origin);
  if (protocol !== 'http:') return;
  const refuse = (problem: string, origin: string) =>
    new KdevproxyError('UNREACHABLE', `the server's URL is plain HTTP, but ${host} ${problem}`, {
      hint: `Write it as ${origin}${remote.basePath}`,
    });
  const secure = `https://${hostname}:${port || 80}`;
  if (await speaksTls(remote, secure, route)) throw refuse('speaks TLS', secure);
  const isRedirect = failure instanceof KdevproxyError && REDIRECTS.includes(failure.status ?? 0);
  if (isRedirect && !port) throw refuse('redirects it', `https://${hostname}`);
}
