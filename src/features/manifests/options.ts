import { type OptionsOf, path, paths, toggle } from '../../options/spec.js';

export const options = {
  crds: paths('File or folder of CRDs to apply first'),
  overwriteCrds: toggle('Also replace CRDs that kdevproxy did not create'),
  webhooks: path('File or folder of webhook configurations'),
};

export type ManifestOptions = OptionsOf<typeof options>;
