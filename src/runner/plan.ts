import type { LaunchCause } from '../base/launch-cause.js';
import type { Logger } from '../base/logger.js';
import type { Command, Environment } from '../base/processes/programs.js';
import type { Inputs, WatchRoot } from './watcher/ignore-rules.js';

export interface StepOptions {
  /** For a step that writes no source: a save of a file that it reads may end it in favour of a new build. */
  readonly reads?: (path: string) => boolean;
  /** Neither it nor its output is shown. */
  readonly isQuiet?: boolean;
}

export interface BuildTools {
  readonly cause: LaunchCause;
  /** For build output. It is removed at the end of the run. */
  readonly folder: string;
  readonly logger: Logger;
  /** Rejects if the step fails. `label` is how messages speak of it. */
  readonly run: (label: string, command: Command, options?: StepOptions) => Promise<void>;
  /** Like `run`, but gives the step's stdout instead of showing it. */
  readonly capture: (label: string, command: Command, options?: StepOptions) => Promise<string>;
}

export interface Debugger {
  readonly name: string;
  readonly usualPort: number;
  /** Gives the same start under the debugger, which listens at `address` and does not wait for a client. */
  wrap(command: Command, address: string, env: Environment): Command | Promise<Command>;
}

/** How to build, start and watch one kind of operator. */
export interface Plan {
  /** As in "detected a Go project". */
  readonly kind: string;
  readonly watch: readonly WatchRoot[];
  /** What the build that just ended has read, as far as its toolchain tells. The start does not wait for it. */
  readonly inputs?: (tools: BuildTools) => Inputs | Promise<Inputs>;
  /** Files inside what is watched that the build writes. */
  readonly outputs?: readonly string[];
  /** Its build may write CRDs, which need not exist before. */
  readonly generatesManifests?: boolean;
  /** Its build runs the user's `generate` command, when that is due. */
  readonly takesGenerateCommand?: boolean;
  readonly debugger?: Debugger | undefined;
  /** Builds what needs building, and gives the command that starts the result. */
  build(tools: BuildTools): Promise<Command>;
}
