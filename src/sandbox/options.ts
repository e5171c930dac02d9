import { type OptionsOf, path, text, toggle } from '../base/options/spec.js';

const sandboxOnly = true;

/** What kind of clusters a sandbox has. */
export const SANDBOX_OPTIONS = {
  controllers: toggle('Run the controller manager and a simulated node in each cluster', { sandboxOnly }),
  state: path('Keep the clusters in this folder, from one start to the next', {
    sandboxOnly,
    neverEmpty: true,
  }),
  kubernetesVersion: text('The release of Kubernetes, such as 1.33', { sandboxOnly, neverEmpty: true }),
};

export type SandboxSettings = OptionsOf<typeof SANDBOX_OPTIONS>;
