// Webhook configurations, and where an operator serves them.
import * as v from 'valibot';

export const ADMISSION_VERSION = 'admissionregistration.k8s.io/v1';
/** Where controller-runtime listens. */
export const WEBHOOK_PORT = 9443;

const Any = v.optional(v.unknown());
// Strict, because we replace it, and so the server never sees a misspelt key in it.
export const ClientConfig = v.strictObject({
  url: v.nullish(v.pipe(v.string(), v.url())),
  service: v.nullish(v.strictObject({ name: Any, namespace: Any, port: Any, path: v.nullish(v.string()) })),
  caBundle: Any,
});
export type ClientConfig = v.InferOutput<typeof ClientConfig>;

export const WebhookConfiguration = v.strictObject({
  apiVersion: v.literal(ADMISSION_VERSION),
  kind: v.string(),
  metadata: v.looseObject({ name: v.string(), labels: v.nullish(v.record(v.string(), v.string())) }),
  webhooks: v.array(v.looseObject({ name: v.string(), clientConfig: ClientConfig })),
});
export type WebhookConfiguration = v.InferOutput<typeof WebhookConfiguration>;

/** Those that a cluster is to call through a relay, and how the operator serves them. */
export interface RelayedWebhooks {
  readonly configurations: readonly WebhookConfiguration[];
  readonly port: number | undefined;
  /** In PEM. */
  readonly ca: string;
  /** It has `tls.crt` and `tls.key`. */
  readonly certsFolder: string;
}

/** As in `--webhook-port=10250` or `--webhook-bind-address :8443`, which a Deployment's arguments often have. */
export function webhookPortIn(args: readonly string[]): number | undefined {
  const flags = args
    .join(' ')
    .matchAll(/(?:^| )--?[\w.-]*webhook[\w.-]*(?:port|addr(?:ess)?)[= ](?:\S*:)?(\d{1,5})(?= |$)/gi);
  return Number([...flags].at(-1)?.[1]) || undefined;
}

/** The host and port of a URL on this machine. */
export function localHostOf({ url }: ClientConfig): string | undefined {
  const given = url ? new URL(url) : undefined;
  return given && ['127.0.0.1', '[::1]', 'localhost'].includes(given.hostname) ? given.host : undefined;
}

export const pathIn = ({ url, service }: ClientConfig): string =>
  url ? new URL(url).pathname : (service?.path ?? '');
