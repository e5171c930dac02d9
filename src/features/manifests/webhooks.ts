import * as v from 'valibot';
import { hasCode } from '../../base/errors.js';
import type { Manifest } from '../../base/files/manifests.js';
import type { Logger } from '../../base/logger.js';
import type { Cluster } from '../../cluster/cluster.js';
import { Applier } from '../../kube/apply.js';
import { REGISTERED_WEBHOOKS } from '../../kube/crd.js';
import {
  ADMISSION_VERSION,
  type ClientConfig,
  localHostOf,
  pathIn,
  WEBHOOK_PORT,
  WebhookConfiguration,
} from '../../kube/webhooks.js';
import { inFile, invalidManifest, misspeltKind, nameOf } from './manifest.js';

export const WEBHOOK_KINDS = /^(Mutating|Validating)WebhookConfiguration$/;

const HEAD_KEYS = new Set(['apiVersion', 'kind', 'metadata']);

const WithAddress = v.object({
  webhooks: v.pipe(
    v.array(v.looseObject({})),
    v.someItem((hook) => 'clientConfig' in hook),
  ),
});

/** Other kinds are passed over, and so are kustomize's patches. */
export function webhooksAmong(all: readonly Manifest[]): WebhookConfiguration[] {
  const misspelt = all.find(
    ({ object }) =>
      object['apiVersion'] === ADMISSION_VERSION && 'webhooks' in object && !WEBHOOK_KINDS.test(object.kind),
  );
  if (misspelt)
    throw misspeltKind(misspelt, 'MutatingWebhookConfiguration or ValidatingWebhookConfiguration');
  const manifests = all.filter(({ object }) => WEBHOOK_KINDS.test(object.kind));
  const titleOf = (manifest: Manifest) => `${manifest.object.kind} ${nameOf(manifest)}`;
  const isWhole = ({ object }: Manifest) => v.is(WithAddress, object);
  const wholeTitles = new Set(manifests.filter(isWhole).map(titleOf));
  const isPatch = (each: Manifest) =>
    Object.entries(each.object).every(([key, value]) => !value || HEAD_KEYS.has(key)) ||
    (!isWhole(each) && wholeTitles.has(titleOf(each)));
  return manifests
    .filter((each) => !isPatch(each))
    .map(({ file, object }) => {
      const parsed = v.safeParse(WebhookConfiguration, object);
      if (parsed.success) return parsed.output;
      throw invalidManifest(
        file,
        object.kind,
        parsed.issues,
        'Give whole configurations, such as config/webhook/manifests.yaml.',
      );
    });
}

/** Where the operator serves its webhooks. */
export interface LocalServer {
  /** The authority behind its certificate, in PEM. */
  readonly ca: string;
  readonly port: number | undefined;
}

/** A Service's port says nothing of the process behind it. A URL on this machine does. */
export function localClientConfig(given: ClientConfig, { ca, port }: LocalServer): ClientConfig {
  const host = localHostOf(given) ?? `127.0.0.1:${port || WEBHOOK_PORT}`;
  return { url: `https://${host}${pathIn(given)}`, caBundle: btoa(ca) };
}

export function withLocalAddresses(given: WebhookConfiguration, server: LocalServer): WebhookConfiguration {
  return {
    ...given,
    metadata: { ...given.metadata, labels: { ...given.metadata.labels, [REGISTERED_WEBHOOKS]: 'true' } },
    webhooks: given.webhooks.map((hook) => ({
      ...hook,
      clientConfig: localClientConfig(hook.clientConfig, server),
    })),
  };
}

function pathOf({ kind, metadata }: WebhookConfiguration): string {
  return `/apis/${ADMISSION_VERSION}/${kind.toLowerCase()}s/${encodeURIComponent(metadata.name)}`;
}

/**
 * Only for a sandbox, whose API server is on this machine and is nobody else's. Those of `previous` that are no
 * longer wanted are removed, or they would go on refusing writes.
 */
export async function registerWebhooks(
  { client, namespace, whyBlocked }: Cluster,
  wanted: readonly WebhookConfiguration[],
  previous: readonly WebhookConfiguration[],
  logger: Logger,
): Promise<void> {
  const dropped = previous.map(pathOf).filter((path) => !wanted.map(pathOf).includes(path));
  for (const path of dropped) if (!whyBlocked('DELETE', path)) await client.send('DELETE', path);
  const applier = new Applier(client, namespace);
  for (const configuration of wanted) {
    const title = `${configuration.kind} ${configuration.metadata.name}`;
    const blocked = whyBlocked('PATCH', pathOf(configuration));
    if (blocked) {
      logger.warn(`not registering the ${title}: ${blocked}`);
      continue;
    }
    await applier.apply(configuration).catch((error: unknown) => {
      throw hasCode(error, 'API_ERROR') ? inFile('--webhooks', error) : error;
    });
    const urls = new Set(configuration.webhooks.map((hook) => hook.clientConfig.url));
    logger.info(`registered the ${title} at ${[...urls].join(', ')}`);
  }
}

/** Removes all that this run, or an earlier one, has registered. */
export async function removeWebhooks({ client, whyBlocked }: Cluster): Promise<void> {
  for (const type of ['mutating', 'validating']) {
    const target = `/apis/${ADMISSION_VERSION}/${type}webhookconfigurations?labelSelector=${REGISTERED_WEBHOOKS}`;
    if (!whyBlocked('DELETE', target)) await client.send('DELETE', target);
  }
}
