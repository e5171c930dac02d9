import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { Manifest } from '../../files/manifests.js';
import { apiError } from '../../kube/client.js';
import type { Crd } from './crd-files.js';
import { nameOf } from './manifest-name.js';

/** Where controller-runtime listens. */
const DEFAULT_PORT = '9443';
const KINDS = ['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration'];

const ClientConfig = v.object({
  url: v.optional(v.pipe(v.string(), v.url())),
  service: v.optional(v.object({ path: v.nullish(v.string(), '') })),
});

const Configuration = v.object({
  apiVersion: v.literal('admissionregistration.k8s.io/v1'),
  kind: v.string(),
  metadata: v.object({ name: v.string(), labels: v.nullish(v.record(v.string(), v.string())) }),
  webhooks: v.array(v.looseObject({ name: v.string(), clientConfig: ClientConfig })),
});
export type WebhookConfiguration = v.InferOutput<typeof Configuration>;

const WithAddress = v.object({
  webhooks: v.pipe(
    v.array(v.looseObject({})),
    v.someItem((hook) => 'clientConfig' in hook),
  ),
});

/** Other kinds are passed over, and so are kustomize's patches. */
export function webhooksAmong(all: readonly Manifest[]): WebhookConfiguration[] {
  const manifests = all.filter(({ object }) => KINDS.includes(object.kind));
  const titleOf = (manifest: Manifest) => `${manifest.object.kind} ${nameOf(manifest)}`;
  const isWhole = ({ object }: Manifest) => v.is(WithAddress, object);
  const wholeTitles = new Set(manifests.filter(isWhole).map(titleOf));
  const isPatch = (each: Manifest) =>
    !each.object['webhooks'] || (!isWhole(each) && wholeTitles.has(titleOf(each)));
  return manifests
    .filter((each) => !isPatch(each))
    .map(({ file, object }) => {
      const parsed = v.safeParse(Configuration, object);
      if (parsed.success) return parsed.output;
      throw new KdevproxyError(
        'INVALID_FILE',
        `${file} has an invalid ${object.kind}: ${v.getDotPath(parsed.issues[0])} is missing or wrong`,
        {
          hint: 'Give whole configurations, such as config/webhook/manifests.yaml.',
        },
      );
    });
}

/** A Service's port says nothing of the process behind it. A URL on this machine does. */
function localClientConfig({ url, service }: v.InferOutput<typeof ClientConfig>, ca: string) {
  const given = url === undefined ? undefined : new URL(url);
  const host =
    given && ['127.0.0.1', '[::1]', 'localhost'].includes(given.hostname)
      ? given.host
      : `127.0.0.1:${DEFAULT_PORT}`;
  return { url: `https://${host}${given?.pathname ?? service?.path ?? ''}`, caBundle: btoa(ca) };
}

const Conversion = v.looseObject({ webhook: v.looseObject({ clientConfig: ClientConfig }) });

/** The CRD with its conversion webhook, if it has one, pointing at the local process. */
export function withLocalConversion(crd: Crd, ca: string): Crd {
  const { spec } = crd.object;
  const parsed = v.safeParse(Conversion, spec['conversion']);
  if (!parsed.success) return crd;
  const { webhook } = parsed.output;
  const conversion = {
    ...parsed.output,
    webhook: { ...webhook, clientConfig: localClientConfig(webhook.clientConfig, ca) },
  };
  return { ...crd, object: { ...crd.object, spec: { ...spec, conversion } } };
}

function pathOf({ apiVersion, kind, metadata }: WebhookConfiguration): string {
  return `/apis/${apiVersion}/${kind.toLowerCase()}s/${encodeURIComponent(metadata.name)}`;
}

interface Registration {
  readonly wanted: readonly WebhookConfiguration[];
  /** Those of them that are no longer wanted are removed, or they would go on refusing writes. */
  readonly previous: readonly WebhookConfiguration[];
  readonly ca: string;
  readonly logger: Logger;
}

/** Only for a sandbox, whose API server is on this machine and is nobody else's. */
export async function registerWebhooks(
  cluster: Cluster,
  { wanted, previous, ca, logger }: Registration,
): Promise<void> {
  const dropped = previous.map(pathOf).filter((path) => !wanted.map(pathOf).includes(path));
  for (const path of dropped)
    if (!cluster.whyBlocked('DELETE', path)) await cluster.client.send('DELETE', path);
  for (const configuration of wanted) {
    const path = pathOf(configuration);
    const title = `${configuration.kind} ${configuration.metadata.name}`;
    const blocked = cluster.whyBlocked('PATCH', path);
    if (blocked) {
      logger.warn(`not registering the ${title}: ${blocked}`);
      continue;
    }
    const webhooks = configuration.webhooks.map((hook) => ({
      ...hook,
      clientConfig: localClientConfig(hook.clientConfig, ca),
    }));
    const answer = await cluster.client.send('PATCH', `${path}?fieldManager=kdevproxy&force=true`, {
      body: { ...configuration, webhooks },
      contentType: 'application/apply-patch+yaml',
    });
    if (answer.status >= 300) {
      throw new KdevproxyError('INVALID_FILE', apiError(`registering the ${title}`, answer).message, {
        hint: 'Correct the file and try again.',
      });
    }
    logger.info(
      `registered the ${title} at ${[...new Set(webhooks.map((hook) => hook.clientConfig.url))].join(', ')}`,
    );
  }
}
