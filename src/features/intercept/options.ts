import { type OptionsOf, text, toggle } from '../../base/options/spec.js';

export const options = {
  intercept: toggle(
    "Bring the cluster's calls here: those to the Services of --deployment, or else --webhooks",
  ),
  relayImage: text('An image with Node.js for the relay of --intercept', { neverEmpty: true }),
};

export type InterceptOptions = OptionsOf<typeof options>;
