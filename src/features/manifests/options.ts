import type { OneOrMany } from '../../base/options/options.js';
import { choice, type OptionsOf, path, paths, port, text, texts, toggle } from '../../base/options/spec.js';

export const options = {
  crds: paths('CRDs to apply first: a file, a folder, a kustomize folder, a chart or a URL'),
  installCrds: choice('Where the CRDs are installed (always, if you name them)', ['sandbox', 'always']),
  overwriteCrds: toggle('Also replace CRDs that kdevproxy did not create'),
  webhooks: path('Webhook configurations, for the sandbox or --intercept to call the operator'),
  webhookPort: port('Port on which the operator serves its webhooks (9443)'),
  apply: paths('Manifests to have in place on the sandbox', { sandboxOnly: true, neverEmpty: true }),
  values: paths('A file of values for charts, as in Helm', { neverEmpty: true }),
  set: texts('KEY=VALUE for charts, as in Helm', { neverEmpty: true }),
  releaseNamespace: text("The namespace of a chart's release (that of --namespace)", { neverEmpty: true }),
};

export type ManifestOptions = OptionsOf<typeof options>;

/** With the options of others that have a bearing on manifests. */
export interface SetupOptions extends ManifestOptions {
  readonly namespace?: string | undefined;
  readonly writeNamespace?: OneOrMany | undefined;
  readonly state?: string | undefined;
  readonly writeEnv?: string | undefined;
  readonly rbacCheck?: OneOrMany | undefined;
  readonly ignoreProxyEnv?: boolean | undefined;
  readonly extraCa?: OneOrMany | undefined;
}
