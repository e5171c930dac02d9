import { amount, type OptionsOf, text } from '../options/spec.js';

/** How the operator is built, started and stopped. */
export const PROJECT_OPTIONS = {
  /** Run through `sh -c` in the working folder. */
  build: text('Shell command that builds the operator'),
  /** Seconds between SIGTERM and SIGKILL. */
  grace: amount('Seconds between SIGTERM and SIGKILL (10)'),
};

export type ProjectOptions = OptionsOf<typeof PROJECT_OPTIONS>;
