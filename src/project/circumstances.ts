import type { Environment } from '../base/processes/programs.js';
import type { ProjectOptions } from './options.js';

export interface Circumstances extends Pick<ProjectOptions, 'generate' | 'debug' | 'debugPort'> {
  /** With the user's entries, since they may change PATH. */
  readonly env: Environment;
  /** The user gave a build command, which runs before the plan's own steps. */
  readonly hasBuild: boolean;
  /** The user gave paths to watch. */
  readonly hasWatch: boolean;
}
