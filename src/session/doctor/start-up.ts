import * as v from 'valibot';
import { hasCode, KdevproxyError } from '../../base/errors.js';
import { listOf } from '../../base/options/options.js';
import type { ConnectOptions, RemoteAccess } from '../../cluster/access.js';
import { missingLogin } from '../../cluster/kubeconfig/no-login.js';
import type { Login, Remote } from '../../cluster/kubeconfig/remote.js';
import type { Resolution } from '../../cluster/kubeconfig/resolve.js';
import { checkScheme } from '../../cluster/plain-http.js';
import { rancherAuthenticated } from '../../cluster/rancher/answers.js';
import { isManagement, managementRefusal, namesManagement } from '../../cluster/rancher/management.js';
import { type GuardOptions, readClusterUid } from '../../features/guards/feature.js';
import type { Answer } from '../../kube/client.js';
import { serverOf } from '../../kube/server-url.js';
import { type Finding, ok, warning } from './step.js';

const Version = v.pipe(v.string(), v.parseJson(), v.object({ gitVersion: v.optional(v.string(), '') }));

export function describeFiles(remote: Remote): Finding {
  const from = remote.source.cluster?.file ?? 'the command line';
  const detail = `${from} gives ${serverOf(remote)}, namespace ${remote.namespace}`;
  const [typo] = remote.source.typos;
  if (!typo) return ok(detail);
  return warning(
    `${detail}, but the ${typo.kind} "${typo.name}" has the unknown key "${typo.key}"`,
    typo.hint,
  );
}

export async function checkRoute(access: RemoteAccess): Promise<Finding> {
  await access.probe('route');
  return ok(`${new URL(access.remote.origin).host} is reached ${access.route}`);
}

export async function checkTls(
  access: RemoteAccess,
  route: ConnectOptions,
  version: () => Promise<Answer>,
): Promise<Finding> {
  const { origin, tls, login } = access.remote;
  if (!origin.startsWith('https:')) {
    await version().catch((error: unknown) => checkScheme(access.remote, route, error));
    return warning(
      'the server is plain HTTP, so no login is sent',
      'Use an https:// URL if the server has one.',
    );
  }
  await access.probe('tls').catch(async (error: unknown) => {
    // The server may insist on a client certificate that the plugin has yet to give.
    if (!login.plugin || !(error instanceof KdevproxyError) || error.code === 'UNTRUSTED') throw error;
    await access.login();
    await access.probe('tls');
  });
  if (tls.insecure) {
    return warning(
      'the certificate is not checked',
      "Drop insecure-skip-tls-verify and give the server's CA.",
    );
  }
  const trusted = tls.ca ? "the kubeconfig's CA" : "the system's CAs";
  return ok(
    `the certificate is valid under ${trusted}${listOf(route.extraCa).length > 0 ? ' and --extra-ca' : ''}`,
  );
}

function describeLogin({ token, tokenFile, basic, certificate, plugin, oidc }: Login): string {
  const parts = [
    tokenFile ? `the token in ${tokenFile}` : token && 'a token',
    basic && 'a user name and password',
    plugin && `the plugin ${plugin.command}`,
    oidc && `OIDC with ${oidc.issuer}`,
    certificate && 'a client certificate',
  ];
  return parts.filter(Boolean).join(' and ');
}

/** `version` is the answer to the one call that a start makes. Its other failures belong to the prefix. */
export async function checkLogin(access: RemoteAccess, version: () => Promise<Answer>): Promise<Finding> {
  await access.login();
  await version().catch((error: unknown) => {
    if (hasCode(error, 'LOGIN_FAILED')) throw error;
  });
  const missing = missingLogin(access.remote);
  if (missing) return warning(`there is no login: ${missing.cause}`, missing.hint);
  return ok(`using ${describeLogin(access.remote.login)}`);
}

async function whatDroppingReaches(access: RemoteAccess): Promise<string> {
  const root = access.withoutPrefix();
  const answer = await root.send('GET', '/version', { timeoutMs: 10_000 }).catch(() => undefined);
  if (!answer || answer.status === 404) return 'would reach no cluster';
  const [own, other] = await Promise.all(
    [access.unguardedClient, root].map((client) => readClusterUid(client).catch(() => undefined)),
  );
  if (own && own === other) return 'would reach the same cluster';
  if (rancherAuthenticated(answer.headers) !== undefined && !namesManagement(access.remote)) {
    return "would reach a different cluster: Rancher's management cluster";
  }
  if (own && other) return `would reach a different cluster, whose UID is ${other}`;
  return `would get status ${answer.status} from something that this login cannot identify`;
}

export async function checkPrefix(
  access: RemoteAccess,
  answer: Answer,
  contexts: Resolution['contexts'],
  { allowManagement }: GuardOptions,
): Promise<Finding> {
  const { remote } = access;
  const version = v.safeParse(Version, answer.body.toString());
  if (!version.success) {
    throw new KdevproxyError('UNREACHABLE', `${serverOf(remote)} answers, but not as Kubernetes does`, {
      hint: "Check the server URL. Rancher's has the form https://HOST/k8s/clusters/ID, unlike its dashboard's.",
    });
  }
  if (!allowManagement && (await isManagement(access, answer.headers)))
    throw managementRefusal(remote, contexts);
  const name = `Kubernetes ${version.output.gitVersion}`.trim();
  if (!remote.basePath) return ok(`${name} answers at the root, so there is no prefix to lose`);
  return ok(
    `${name} answers under ${remote.basePath}; dropping the prefix ${await whatDroppingReaches(access)}`,
  );
}
