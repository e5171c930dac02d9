import { createRequire } from 'node:module';
import * as v from 'valibot';
import yargs, { type Argv } from 'yargs';
import { KdevproxyError } from '../base/errors.js';
import { kebabCase, type OptionTable, path } from '../base/options/spec.js';
import { OPTIONS, optionsIn } from '../session/options.js';
import type { Arguments, Command } from './command.js';
import { COMMANDS } from './commands.js';
import { checkFlags, declareFlags, readFlags, respell } from './flags.js';
import { type FlagsByCommand, unknownArgument, unknownCommand, usageError } from './usage-error.js';
import type { Values } from './values.js';

export interface CommandLine extends Arguments {
  readonly command: Command;
  /** The options that the command takes, from flags or from the file. */
  readonly accepted: OptionTable;
}

type Parsed = Values & { _: (string | number)[] };

const NO_COMMAND = 'give a command, such as run or serve';

const CONFIG_FLAG: OptionTable = {
  config: path('File of options, in place of the nearest kdevproxy.yaml'),
};

/** Scripts pass these to `kubectl proxy`, where they do not change what is served. */
const IGNORED_KUBECTL_FLAGS = ['v', 'cache-dir', 'request-timeout'];
const IGNORED_KUBECTL_SWITCHES = ['match-server-version', 'warnings-as-errors', 'disable-compression'];

const groupsOf = (command: Command) => [...new Set([...command.groups, 'Output'])];
const ownFlagsOf = (command: Command): OptionTable => ({ ...command.ownFlags, ...CONFIG_FLAG });
const nameOf = ({ usage }: Command) => usage.split(' ')[0]!;

/** yargs lays out a command's help at every start, in case it is needed. Hidden flags and no wrapping spare it the work. */
function declareCommand(parser: Argv, command: Command, args: readonly string[]): void {
  const hidden = !args.some((arg) => /^(-h|(--)?help\b.*|--get-yargs-completions)$/.test(arg));
  if (command.usage.includes('[operator]')) {
    parser.positional('operator', {
      type: 'string',
      describe: 'An executable, a script or a project folder',
    });
  }
  if (command.usage.includes('[path]'))
    parser.positional('path', { type: 'string', describe: "The project's folder" });
  for (const group of groupsOf(command)) declareFlags(parser, optionsIn(group), group, hidden);
  declareFlags(parser, ownFlagsOf(command), 'Options', hidden);
  if (nameOf(command) === 'serve') {
    for (const name of IGNORED_KUBECTL_FLAGS) parser.option(name, { type: 'string', hidden: true });
    for (const name of IGNORED_KUBECTL_SWITCHES) parser.option(name, { type: 'boolean', hidden: true });
  }
  if (hidden) parser.wrap(null);
  else for (const [example, about] of command.examples) parser.example(`$0 ${example}`, about);
}

const spellings = (command: Command) =>
  Object.entries({ ...optionsIn(...groupsOf(command)), ...ownFlagsOf(command) })
    .filter(([, { type }]) => type !== 'mapping')
    .flatMap(([name, { alias }]) => [`--${kebabCase(name)}`, ...(alias ? [`-${alias}`] : [])]);

const flagsByCommand = (): FlagsByCommand =>
  new Map(COMMANDS.map((command) => [nameOf(command), spellings(command)]));

/** The first flag or word that `command` does not take. yargs's strict mode names it only inside a sentence. */
function unknownIn({ _: words, ...flags }: Parsed, command: Command): string | undefined {
  const known = ['$0', 'help', 'h', 'version', ...spellings(command).map((flag) => flag.replace(/^--?/, ''))];
  if (nameOf(command) === 'serve') known.push(...IGNORED_KUBECTL_FLAGS, ...IGNORED_KUBECTL_SWITCHES);
  const isUnknown = (name: string) => !known.includes(name) && !command.usage.includes(`[${name}]`);
  return Object.keys(flags).find(isUnknown) ?? words.map(String)[1];
}

function version(): string {
  return v.parse(v.object({ version: v.string() }), createRequire(import.meta.url)('#package.json')).version;
}

/** Nothing when yargs has answered by itself: help, version and completion. */
export async function parseCommandLine(argv: readonly string[]): Promise<CommandLine | undefined> {
  const split =
    argv.includes('--') && argv[0] !== '--get-yargs-completions' ? argv.indexOf('--') : argv.length;
  const everyFlag = {
    ...Object.fromEntries(OPTIONS),
    ...Object.fromEntries(COMMANDS.flatMap((command) => Object.entries(ownFlagsOf(command)))),
  };
  const args = respell(argv.slice(0, split), everyFlag);
  let line: CommandLine | undefined;
  let chosen: Command | undefined;
  let given: Parsed = { _: [] };
  function refuse(message: string, error?: Error): KdevproxyError {
    // Without a command every flag is unknown too, which is not the news.
    const word = given._.map(String).find((each) => each !== 'completion');
    if (!chosen) return word ? unknownCommand(word, flagsByCommand()) : usageError(NO_COMMAND);
    const unknown = error ? undefined : unknownIn(given, chosen);
    if (unknown === undefined) return usageError(message, nameOf(chosen));
    return unknownArgument(unknown, args, nameOf(chosen), flagsByCommand());
  }

  const parser = yargs(args)
    .scriptName('kdevproxy')
    .usage('$0 <command> [flags]\n\nRun a Kubernetes operator on your machine against the right cluster.')
    .parserConfiguration({
      'camel-case-expansion': false,
      'dot-notation': false,
      'parse-numbers': false,
      'parse-positional-numbers': false,
      'nargs-eats-options': true,
    })
    .locale('en')
    .completion('completion', 'Print a script that completes commands and flags in bash or zsh')
    .version(version())
    .alias('help', 'h')
    .demandCommand(1, NO_COMMAND)
    .strict()
    .middleware((parsed) => void (given = parsed), true)
    .wrap(Math.min(process.stdout.columns || 110, 120))
    .exitProcess(false)
    .fail((message, error) => {
      throw error instanceof KdevproxyError ? error : refuse(message ?? error.message, error);
    });

  for (const command of COMMANDS) {
    const accepted = optionsIn(...groupsOf(command));
    parser.command(
      command.usage,
      command.about,
      (commandParser) => {
        chosen = command;
        declareCommand(commandParser, command, args);
      },
      (parsed: Values) => {
        const operator = [parsed.operator, parsed.path].find((value) => typeof value === 'string');
        // The file's `operator` is the path on the command line, and no flag.
        const flags = readFlags({ ...parsed, operator: undefined }, accepted);
        const own = readFlags(parsed, ownFlagsOf(command));
        const config = typeof own.config === 'string' ? own.config : undefined;
        line = { command, accepted, flags, own, config, operator, rest: argv.slice(split + 1) };
      },
    );
  }
  await parser.parseAsync();

  if (line) checkFlags(line.flags, line.accepted);
  if (line && line.rest.length > 0 && !line.command.takesRest)
    throw refuse('only `run`, `test` and `check` take arguments after --');
  return line;
}
