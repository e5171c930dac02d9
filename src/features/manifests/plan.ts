import type { Cluster } from '../../cluster/cluster.js';
import type { RelayedWebhooks, WebhookConfiguration } from '../../kube/webhooks.js';
import { conversionOf, withConversion } from './conversion.js';
import type { Crd } from './crd-files.js';
import { nameOf } from './manifest.js';
import { callsService, type OtherObject } from './other-objects.js';
import type { ServingCerts } from './serving-certs.js';
import { localClientConfig, type LocalServer, withLocalAddresses } from './webhooks.js';

/** What the files hold. */
export interface Contents {
  readonly crds: readonly Crd[];
  /** Those among the manifests of `--apply`. */
  readonly installedCrds: readonly Crd[];
  readonly webhooks: readonly WebhookConfiguration[];
  readonly objects: readonly OtherObject[];
}

/** What a cluster is to have. Every webhook in it that the operator serves has a local address. */
export interface Plan extends Omit<Contents, 'installedCrds'> {
  readonly certs: ServingCerts | undefined;
  readonly relayed?: RelayedWebhooks;
}

/** Registers webhooks on a real cluster, and brings their calls here. */
interface WebhookRelay {
  /** The name that the operator's certificate needs. */
  readonly host: string;
  attach(cluster: Cluster, all: readonly Cluster[]): Promise<void>;
  register(relayed: RelayedWebhooks, signal: AbortSignal): Promise<void>;
}

/** With `--intercept`, the calls come from a Deployment's Services, or else we have webhooks registered. */
export type Intercepted = 'deployment' | WebhookRelay | undefined;

interface Circumstances {
  /** Which webhooks the operator answers. Without an operator of ours or `--webhooks`, that is unknown. */
  readonly serves: 'all' | 'conversion' | 'nothing' | 'unknown';
  readonly certs: ServingCerts | undefined;
  readonly port: number | undefined;
  readonly warn: (message: string) => void;
}

function forSandbox(
  crd: Crd,
  isInstalled: boolean,
  server: LocalServer,
  { serves, warn }: Circumstances,
): Crd {
  const stated = conversionOf(crd.object.spec);
  const conversion = stated ?? crd.patched?.conversion;
  if (!conversion) return crd;
  if (serves === 'all' || (serves === 'conversion' && stated && !isInstalled)) {
    const { webhook } = conversion;
    const clientConfig = localClientConfig(webhook.clientConfig, server);
    return withConversion(crd, { ...conversion, webhook: { ...webhook, clientConfig } });
  }
  const keepsAddress = serves !== 'nothing' && (!isInstalled || !conversion.webhook.clientConfig.service);
  if (stated && keepsAddress) {
    if (stated.webhook.clientConfig.service) {
      warn(
        `only the storage version of the CRD ${crd.object.metadata.name} works, because no Service answers in a sandbox: --webhooks sends its conversions to your operator`,
      );
    }
    return crd;
  }
  const way = serves === 'nothing' ? 'ENABLE_WEBHOOKS is false' : '--webhooks sends it to your operator';
  warn(
    `the CRD ${crd.object.metadata.name} goes in without the conversion webhook in ${crd.patched?.file ?? crd.file}, so its versions are not converted: ${way}`,
  );
  return withConversion(crd, undefined);
}

/** No Pod runs in a sandbox, so whatever calls a Service is pointed at this machine, or left out. */
export function sandboxPlan(contents: Contents, circumstances: Circumstances): Plan {
  const { serves, certs, port, warn } = circumstances;
  const server = { ca: certs?.ca ?? '', port };
  const installed = new Set(contents.installedCrds.map(({ file }) => file));
  const webhooks = serves === 'all' ? contents.webhooks : [];
  const leftOut = contents.objects.filter(({ object }) => callsService(object));
  // With --webhooks, the operator's own are registered from there.
  const missed = leftOut.filter(({ object }) => !webhooks.some(({ kind }) => kind === object.kind));
  if (missed.length > 0 && serves !== 'nothing') {
    const titles = missed.map((each) => `${each.object.kind} ${nameOf(each)}`).join(', ');
    warn(
      `left out ${titles}: no Service answers in a sandbox. If your operator serves the webhooks, add --webhooks ${missed[0]!.file}`,
    );
  }
  return {
    crds: contents.crds.map((crd) => forSandbox(crd, installed.has(crd.file), server, circumstances)),
    webhooks: webhooks.map((configuration) => withLocalAddresses(configuration, server)),
    objects: contents.objects.filter((each) => !leftOut.includes(each)),
    certs,
  };
}
