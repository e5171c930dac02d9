import { resolve } from 'node:path';
import { Secret } from '../../base/secret.js';
import type { ClusterSection, UserSection } from './entries.js';
import type { ExecPlugin, Impersonation, Login, OidcProvider, Overrides } from './remote.js';

const EXEC_V1 = 'client.authentication.k8s.io/v1';
const EXEC_V1BETA1 = 'client.authentication.k8s.io/v1beta1';
const EXEC_EXTENSION = 'client.authentication.k8s.io/exec';
const INTERACTIVE_MODES = ['Never', 'IfAvailable', 'Always'] as const;

const secret = (text: string | undefined) => (text ? new Secret(text) : undefined);

function certificateOf(user: UserSection, overrides: Overrides): Login['certificate'] {
  const half = (name: 'client-certificate' | 'client-key', flag: string | undefined) =>
    flag ? { file: flag } : user.pem(name, user.fields[name], user.fields[`${name}-data`]);
  const cert = half('client-certificate', overrides.clientCertificate);
  if (!cert) return undefined;
  const key = half('client-key', overrides.clientKey);
  if (!key)
    throw user.invalid('has a client certificate but no key', 'Add client-key, or pass --client-key.');
  return { cert, key };
}

function pluginOf(user: UserSection, cluster: ClusterSection): ExecPlugin | undefined {
  const { exec } = user.fields;
  if (!exec) return undefined;
  const { apiVersion, command } = exec;
  if (!command) throw user.invalid('has an exec plugin without a command');
  if (apiVersion !== EXEC_V1 && apiVersion !== EXEC_V1BETA1) {
    throw user.invalid(
      `has an exec plugin whose apiVersion is ${apiVersion ?? 'missing'}`,
      `Use ${EXEC_V1} or ${EXEC_V1BETA1}; a current version of the tool that wrote the kubeconfig does.`,
    );
  }
  const mode = exec.interactiveMode ?? (apiVersion === EXEC_V1BETA1 ? 'IfAvailable' : undefined);
  const interactiveMode = INTERACTIVE_MODES.find((known) => known === mode);
  if (!interactiveMode) {
    throw user.invalid(
      'has an exec plugin without a valid interactiveMode',
      'Set it to Never, IfAvailable or Always.',
    );
  }
  const env = exec.env.map(({ name, value = '' }): [string, Secret] => {
    if (!name) throw user.invalid('has an exec plugin with an env entry that has no name');
    return [name, new Secret(value)];
  });
  return {
    apiVersion,
    command: command.includes('/') ? user.path(command) : command,
    args: exec.args.map((argument) => new Secret(argument)),
    env: Object.fromEntries(env),
    interactiveMode,
    installHint: exec.installHint,
    provideClusterInfo: exec.provideClusterInfo,
    clusterConfig: cluster.fields.extensions.find(({ name }) => name === EXEC_EXTENSION)?.extension,
  };
}

function oidcOf(user: UserSection): OidcProvider | undefined {
  const provider = user.fields['auth-provider'];
  if (!provider || !user.entry) return undefined;
  if (provider.name !== 'oidc') {
    throw user.invalid(
      `uses the auth-provider "${provider.name ?? ''}", which kubectl does not have either`,
      'Switch to an exec plugin: gke-gcloud-auth-plugin for gcp, kubelogin for azure.',
    );
  }
  const { config } = provider;
  const { 'idp-issuer-url': issuer, 'client-id': clientId, 'idp-certificate-authority': caFile } = config;
  if (!issuer || !clientId) throw user.invalid('has an OIDC login without idp-issuer-url or client-id');
  return {
    issuer,
    clientId,
    clientSecret: secret(config['client-secret']),
    idToken: secret(config['id-token']),
    refreshToken: secret(config['refresh-token']),
    // Unlike every other path, kubectl takes this one from the working folder.
    ca:
      user.pem('idp-certificate-authority', undefined, config['idp-certificate-authority-data']) ??
      (caFile ? { file: resolve(caFile) } : undefined),
    user: { name: user.entry.name, file: user.entry.file },
  };
}

/** Picks among a user's logins as kubectl does. */
export function loginOf(user: UserSection, cluster: ClusterSection, overrides: Overrides): Login {
  const { fields } = user;
  const token = overrides.token ?? secret(fields.token);
  const tokenFile = fields.tokenFile && user.path(fields.tokenFile);
  if ((token || tokenFile) && (fields.username || fields.password)) {
    throw user.invalid('has a username or password, and there is a token too', 'Keep one of the two logins.');
  }
  if (fields.exec && fields['auth-provider']) {
    throw user.invalid('has both exec and auth-provider', 'Keep one of the two logins.');
  }
  const basic = secret(fields.username && `${fields.username}:${fields.password ?? ''}`);
  const certificate = certificateOf(user, overrides);
  if (token || tokenFile || basic) return { token, tokenFile, basic, certificate };
  return { certificate, oidc: oidcOf(user), plugin: certificate ? undefined : pluginOf(user, cluster) };
}

export function hasLogin(login: Login): boolean {
  return Object.values(login).some(Boolean);
}

export function impersonationOf(user: UserSection): Impersonation | undefined {
  const { as: name, 'as-uid': uid, 'as-groups': groups, 'as-user-extra': extra } = user.fields;
  if (name) return { user: name, uid, groups, extra };
  if (uid || groups.length > 0 || Object.keys(extra).length > 0) {
    throw user.invalid(
      'has as-uid, as-groups or as-user-extra without "as"',
      'Name the user to act as in "as".',
    );
  }
  return undefined;
}
