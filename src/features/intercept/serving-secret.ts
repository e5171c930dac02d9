// Finds the Secret with which the relay can answer in the name of a workload's webhooks.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect, createSecureContext } from 'node:tls';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { ignore } from '../../base/ignore.js';
import { PortForwarder } from '../../kube/port-forward.js';
import { unlessStatus } from '../../kube/refusals.js';
import { itemsOf, type Pod, type Workload } from '../../pod/spec.js';
import type { Webhook } from './callers.js';
import type { ServingSecret } from './relay-objects.js';
import type { Relays } from './relays.js';

const HANDSHAKE_MS = 5000;
/** Helm's releases are large, and hold no key of their own. */
const CANDIDATES = `fieldSelector=${encodeURIComponent('type!=helm.sh/release.v1')}`;

const Secret = v.object({
  metadata: v.object({ name: v.string() }),
  data: v.nullish(v.record(v.string(), v.string()), {}),
});
type Secret = v.InferOutput<typeof Secret>;

/** Each certificate for these webhooks whose key lies beside it. The entries may have any names. */
export function pairsIn({ metadata: { name }, data }: Secret, webhooks: readonly Webhook[]) {
  const entries = Object.entries(data).map(([entry, text]) => [entry, Buffer.from(text, 'base64')] as const);
  return entries.flatMap(([cert, certPem]) => {
    const certificate = attempt(() => new X509Certificate(certPem));
    const covers = ({ host }: Webhook) => certificate?.checkHost(host);
    if (!certificate || !webhooks.some(covers) || webhooks.some((hook) => hook.caller && !covers(hook)))
      return [];
    const fits = (keyPem: Buffer) =>
      certificate.checkPrivateKey(createPrivateKey(keyPem)) &&
      createSecureContext({ cert: certPem, key: keyPem });
    const [key] = entries.find(([, keyPem]) => attempt(() => fits(keyPem))) ?? [];
    return key ? { name, cert, key, fingerprint: certificate.fingerprint256 } : [];
  });
}

/** That of the certificate which the Pod shows. */
async function servedFingerprint({ cluster }: Relays, pod: Pod, { port, host }: Webhook) {
  const forwarder = new PortForwarder(cluster.handler);
  try {
    const socket = await forwarder.connect(pod.metadata, port);
    const secure = connect({ socket, servername: host, rejectUnauthorized: false }).on('error', ignore);
    await once(secure, 'secureConnect', { signal: AbortSignal.timeout(HANDSHAKE_MS) });
    const { fingerprint256 } = secure.getPeerCertificate();
    // Go logs an error for a handshake that is cut short.
    await new Promise<void>((resolve) => secure.end(resolve));
    return fingerprint256;
  } finally {
    forwarder.close();
  }
}

/**
 * `webhooks` are those of one port. Some operators read their Secret through the API. One that the Pods do not mount
 * counts only if they show its certificate, since the cluster might not trust a leftover.
 */
export async function findServingSecret(
  relays: Relays,
  { spec }: Workload,
  pod: Pod | undefined,
  webhooks: readonly Webhook[],
): Promise<ServingSecret | undefined> {
  const [{ client }, secrets, first] = [relays, relays.path('secrets'), webhooks[0]!];
  const names = spec.template.spec.volumes.flatMap(({ secret, projected }) => [
    secret?.secretName ?? '',
    ...(projected?.sources ?? []).map((source) => source.secret?.name ?? ''),
  ]);
  const read = (name: string) => client.find(`${secrets}/${name}`, Secret).catch(unlessStatus(403));
  const [mounted, served] = await Promise.all([
    Promise.all(names.filter(Boolean).map(read)),
    pod && servedFingerprint(relays, pod, first).catch(ignore),
  ]);
  const pairsOf = (found: readonly (Secret | undefined)[]) =>
    found.flatMap((secret) => (secret ? pairsIn(secret, webhooks) : []));
  const servedAmong = (found: readonly (Secret | undefined)[]) =>
    pairsOf(found).find(({ fingerprint }) => fingerprint === served);
  const listAll = async () =>
    (await client.json('GET', `${secrets}?${CANDIDATES}`, itemsOf(Secret)).catch(unlessStatus(403)))?.items ??
    [];
  const pair =
    servedAmong(mounted) ?? (served ? servedAmong(await listAll()) : undefined) ?? pairsOf(mounted)[0];
  return pair && { port: first.port, name: pair.name, cert: pair.cert, key: pair.key };
}
