import { stringify } from 'yaml';
import type { Run } from '../../../src/features/feature.js';
import { manifests } from '../../../src/features/manifests/feature.js';
import type { SetupOptions } from '../../../src/features/manifests/options.js';
import type { OwnDeployment } from '../../../src/project/own-deployment.js';
import { openStandalone } from '../../../src/session/proxy.js';
import { newGroup, widgetCrd } from '../../runner/support.js';
import { afterTest } from '../../support/cleanup.js';
import { keptLog } from '../../support/log.js';
import { CRDS } from '../../support/operator.js';
import { direct, sharedSandbox } from '../../support/sandbox.js';

export const east = direct('c-m-east');
export const yaml = (...objects: object[]) => objects.map((object) => stringify(object)).join('---\n');
export const service = (path: string) => ({
  service: { name: 'webhook-service', namespace: 'system', path },
});

export const MUTATING = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';

/** A group of its own, whose CRD and webhook configuration go after the test. */
export function groupForTest() {
  const group = newGroup();
  const crdPath = `${CRDS}/widgets.${group}`;
  afterTest(() => Promise.all([east.delete(crdPath), east.delete(`${MUTATING}/${group}`)]));
  return { group, crdPath };
}

export const conversionTo = (clientConfig: object) => ({
  strategy: 'Webhook',
  webhook: { conversionReviewVersions: ['v1'], clientConfig },
});

export function twoVersionCrd(group: string, properties: object = {}, spec: object = {}) {
  const crd = widgetCrd(group, { note: { type: 'string' }, ...properties }, spec);
  crd.spec.versions.push({ ...structuredClone(crd.spec.versions[0]!), name: 'v2', storage: false });
  return crd;
}

export const webhookFor = (group: string) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  metadata: { name: group },
  webhooks: [
    {
      name: group,
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: service('/mutate'),
      rules: [{ apiGroups: [group], apiVersions: ['*'], operations: ['CREATE'], resources: ['widgets'] }],
    },
  ],
});

export function workload(kind: 'Job' | 'Deployment', metadata: object, image = 'x:1') {
  const labels = { app: 'a' };
  const spec = { containers: [{ name: 'c', image }] };
  return kind === 'Job'
    ? {
        apiVersion: 'batch/v1',
        kind,
        metadata,
        spec: { template: { spec: { ...spec, restartPolicy: 'Never' } } },
      }
    : {
        apiVersion: 'apps/v1',
        kind,
        metadata,
        spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
      };
}

/** Files in the places where kubebuilder has them, for an API with a conversion and a defaulting webhook. */
export function scaffold(group: string, properties: object = {}) {
  const { apiVersion, kind, metadata } = twoVersionCrd(group);
  const conversion = conversionTo(service('/convert'));
  return {
    'config/crd/bases/widgets.yaml': yaml(twoVersionCrd(group, properties)),
    'config/crd/patches/webhook.yaml': yaml({ apiVersion, kind, metadata, spec: { conversion } }),
    'config/crd/kustomization.yaml':
      'resources: [bases/widgets.yaml]\npatches: [{path: patches/webhook.yaml}]',
    'config/webhook/manifests.yaml': yaml(webhookFor(group)),
    'config/webhook/kustomization.yaml': 'resources: [manifests.yaml]',
  };
}

/** Runs the feature as on a sandbox of its own, but against the shared one, which saves a start for each case. */
export async function asOnSandbox(
  options: SetupOptions,
  changes: Partial<Run> = {},
  ownDeployments: OwnDeployment[] = [],
) {
  const { logger, lines, warnings } = keptLog();
  const { kubeconfigPath: kubeconfig } = await sharedSandbox();
  const { proxy, clusters, run } = await openStandalone({ kubeconfig, logger, namespace: options.namespace });
  afterTest(() => proxy.close());
  const active = (await manifests.prepare(
    options,
    { ...run, isSandbox: true, ...changes },
    { ownDeployments },
  ))!;
  await active.attach(clusters[0]!, clusters);
  const launch = (type: 'start' | 'asked' = 'start') =>
    active.beforeLaunch!(
      { args: [], wrapper: [], defaults: {}, overrides: {} },
      { cause: { type }, signal: new AbortController().signal },
    );
  const inputs = active.inputs!.map(({ path }) => path);
  return {
    launch,
    inputs,
    webhooksAnswer: active.webhooksAnswer,
    events: run.events,
    lines,
    warnings,
    close: () => proxy.close(),
  };
}
