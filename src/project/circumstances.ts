import type { Environment } from '../base/processes/programs.js';
import type { ProjectOptions } from './options.js';

export interface Circumstances extends Pick<ProjectOptions, 'debug' | 'debugPort'> {
  /** False runs no generator. A text is a shell command that takes the place of the project's. */
  readonly generate?: boolean | string | undefined;
  /** For the language's build tool: the user's, or else what the repository states. */
  readonly buildFlags?: readonly string[] | undefined;
  /** Where that command runs: the folder of kdevproxy.yaml, or else the working folder. */
  readonly generateIn?: string | undefined;
  /** With the user's entries, since they may change PATH. */
  readonly env: Environment;
  /** The user gave a build command, which runs before the plan's own steps. */
  readonly hasBuild: boolean;
  /** The user gave paths to watch. */
  readonly hasWatch: boolean;
}
