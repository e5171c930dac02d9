import { amount, type OptionsOf, port, text, toggle } from '../base/options/spec.js';

/** How the operator is built, started and stopped, and what is taken from its folder. */
export const PROJECT_OPTIONS = {
  /** Run through `sh -c` in the working folder. */
  build: text('Shell command that builds the operator'),
  generate: toggle("Run the project's generator; --no-generate never does", { onByDefault: true }),
  /** Seconds between SIGTERM and SIGKILL. */
  grace: amount('Seconds between SIGTERM and SIGKILL (10)'),
  /** Delve, Node's inspector, debugpy or JDWP, on loopback. */
  debug: toggle("Start the operator under its language's debugger"),
  /** It turns `debug` on, unless that is false. 0 is a free port. */
  debugPort: port("The debugger's port (its usual one)"),
  detect: toggle("Find the project's CRDs and webhooks; --no-detect does not", { onByDefault: true }),
};

export type ProjectOptions = OptionsOf<typeof PROJECT_OPTIONS>;
