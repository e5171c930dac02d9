import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { MIB } from '../../base/files/text.js';
import { parseYaml, type YamlFileKind } from '../../base/files/yaml.js';
import { checkKeyPair } from '../kubeconfig/pem.js';
import type { ExecPlugin, Remote } from '../kubeconfig/remote.js';
import { bearer, type Credential } from './credential.js';

const Text = v.nullish(v.string(), '');
const ExecCredential = v.object({
  apiVersion: Text,
  status: v.nullish(
    v.object({ token: Text, clientCertificateData: Text, clientKeyData: Text, expirationTimestamp: Text }),
  ),
});

/** kubectl takes YAML from a plugin as well as JSON. */
const OUTPUT: YamlFileKind = {
  noun: 'output',
  code: 'LOGIN_FAILED',
  maxBytes: MIB,
  allowDuplicateKeys: true,
};

/** The value of `KUBERNETES_EXEC_INFO`. */
export function execInfo(
  plugin: ExecPlugin,
  { source, tls, proxyUrl, disableCompression }: Remote,
  authorities: readonly string[] | undefined,
  interactive: boolean,
): string {
  const cluster = {
    server: source.server,
    'tls-server-name': tls.serverName,
    'insecure-skip-tls-verify': tls.insecure || undefined,
    'certificate-authority-data': authorities && Buffer.from(authorities.join('')).toString('base64'),
    'proxy-url': proxyUrl?.reveal(),
    'disable-compression': disableCompression || undefined,
    config: plugin.clusterConfig ?? null,
  };
  return JSON.stringify({
    kind: 'ExecCredential',
    apiVersion: plugin.apiVersion,
    spec: { cluster: plugin.provideClusterInfo ? cluster : undefined, interactive },
  });
}

/** The credential in a plugin's output, or what is wrong, in words that complete "the plugin ..." and quote nothing. */
export function parseExecCredential(stdout: string, apiVersion: string): Credential | string {
  const parsed = v.safeParse(
    ExecCredential,
    attempt(() => parseYaml(stdout, 'of the plugin', OUTPUT)[0]),
  );
  if (!parsed.success)
    return stdout.trim() ? 'printed something that is not an ExecCredential' : 'printed nothing';
  const { status, apiVersion: answered } = parsed.output;
  if (answered && answered !== apiVersion)
    return `answered in another apiVersion than the kubeconfig's ${apiVersion}`;
  if (!status) return 'printed an ExecCredential without a status';

  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = status;
  if (!token && !cert && !key) return 'gave neither a token nor a client certificate';
  const authorization = bearer(token);
  if (token && !authorization) return 'gave a token that has a line break or a control character';
  const certificate = cert || key ? checkKeyPair(cert, key) : undefined;
  if (typeof certificate === 'string') return `gave a client certificate that cannot be used: ${certificate}`;
  const stated = expirationTimestamp ? Date.parse(expirationTimestamp) : Infinity;
  if (Number.isNaN(stated)) return 'gave an expirationTimestamp that is not a time';
  // Go writes a time that was never set as the year 1.
  const expiresAt = Math.min(stated < 0 ? Infinity : stated, certificate?.expiresAt ?? Infinity);
  return { authorization, certificate, expiresAt };
}
