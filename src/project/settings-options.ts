import { type OptionsOf, toggle } from '../options/spec.js';

export const DETECT_OPTIONS = {
  detect: toggle("Find the project's CRDs and webhooks; --no-detect does not", { onByDefault: true }),
};

export type DetectOptions = OptionsOf<typeof DETECT_OPTIONS>;
