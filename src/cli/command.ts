import type { Logger } from '../base/logger.js';
import type { OptionTable } from '../base/options/spec.js';
import type { SandboxUse, Settings } from './settings.js';
import type { UserTerminal } from './terminal.js';
import type { Values } from './values.js';

/** What was typed after the command's name. */
export interface Arguments {
  /** The options among `settings` that were typed, and did not come from the file. */
  readonly flags: Values;
  /** The values of the command's own flags. */
  readonly own: Values;
  /** The file that `--config` names. In an invocation, also the one that was found. */
  readonly config: string | undefined;
  readonly operator: string | undefined;
  /** What follows `--`, untouched. */
  readonly rest: readonly string[];
}

export type CommandSettings = Omit<Settings, 'configEnv'> & { readonly logger: Logger };

export interface Invocation extends Arguments {
  /** The options of the command's groups, with the logger. */
  readonly settings: CommandSettings;
  /** What the settings file holds for this command. */
  readonly file: Values;
  /** That file's folder. */
  readonly home: string | undefined;
  /** The project's folder. */
  readonly project: string;
  readonly configEnv: Settings['configEnv'];
  readonly terminal: UserTerminal;
  /** Logs an address that the user cannot do without, at any level unless `--json` gives it. */
  readonly tell: Logger['info'];
}

/** Gives the exit status. A KdevproxyError that it throws is printed and gives the status of its code. */
type CommandBody = (invocation: Invocation) => Promise<number>;

export interface Command {
  /** As yargs wants it: the name, then the positional arguments. */
  readonly usage: string;
  readonly about: string;
  /** The headings of the options that it takes. */
  readonly groups: readonly string[];
  readonly sandbox?: SandboxUse;
  /** It takes a command or arguments after `--`. */
  readonly takesRest?: boolean;
  readonly ownFlags?: OptionTable;
  readonly examples: readonly (readonly [command: string, about: string])[];
  /** Loaded on demand, so that no command pays for another's imports. */
  readonly load: () => Promise<{ default: CommandBody }>;
}
