import { type OptionsOf, path, paths, port, toggle } from '../../base/options/spec.js';

export const options = {
  crds: paths('CRDs to apply first: a file, a folder, a kustomize folder or a chart'),
  overwriteCrds: toggle('Also replace CRDs that kdevproxy did not create'),
  webhooks: path('Webhook configurations, for the sandbox to call the operator'),
  webhookPort: port('Port on which the operator serves its webhooks (9443)'),
  apply: paths('Manifests to have in place on the sandbox', { sandboxOnly: true, neverEmpty: true }),
};

export type ManifestOptions = OptionsOf<typeof options>;
