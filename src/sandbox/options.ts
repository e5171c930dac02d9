import type { OptionsOf } from '../options/spec.js';

/** What kind of clusters a sandbox has. Each option is `sandboxOnly`. */
export const SANDBOX_OPTIONS = {};

export type SandboxSettings = OptionsOf<typeof SANDBOX_OPTIONS>;
