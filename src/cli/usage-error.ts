import { existsSync } from 'node:fs';
import { invalidOption, type KdevproxyError } from '../base/errors.js';
import { shellWord } from '../base/logger.js';
import { didYouMean } from '../base/options/suggest.js';

/** Each command's flags as they are typed, with their dashes. */
export type FlagsByCommand = ReadonlyMap<string, readonly string[]>;

/** What other tools call our commands. */
const SYNONYMS = new Map([
  ['proxy', 'serve'],
  ['start', 'run'],
  ['dev', 'run'],
  ['up', 'run'],
  ['watch', 'run'],
  ['exec', 'run -- COMMAND'],
  ['status', 'doctor'],
  ['list', 'clusters'],
  ['ls', 'clusters'],
  ['version', '--version'],
  ['help', 'COMMAND --help'],
]);
const KUBECTL_VERBS = ['get', 'describe', 'apply', 'create', 'delete', 'edit', 'logs', 'port-forward'];
const CLIENTS = ['kubectl', 'helm', 'k9s'];

const seeHelp = (command?: string) => `See \`kdevproxy ${command ? `${command} ` : ''}--help\`.`;

export const usageError = (message: string, command?: string) => invalidOption(message, seeHelp(command));

function meantLine(word: string): string | undefined {
  if (KUBECTL_VERBS.includes(word)) return `run -- kubectl ${word} ...`;
  if (CLIENTS.includes(word)) return `run -- ${word} ...`;
  return SYNONYMS.get(word) ?? (existsSync(word) ? `run ${shellWord(word)}` : undefined);
}

export function unknownCommand(word: string, commands: FlagsByCommand): KdevproxyError {
  const line = meantLine(word);
  const hint = line
    ? `Did you mean \`kdevproxy ${line}\`?`
    : didYouMean(word, [...commands.keys(), 'completion'], seeHelp());
  return invalidOption(`unknown command ${word.endsWith('.') ? `"${word}"` : word}`, hint);
}

function unknownFlag(flag: string, command: string, commands: FlagsByCommand, otherwise: string) {
  const others = [...commands]
    .filter(([, flags]) => flags.includes(flag.replace(/^--no-/, '--')))
    .map(([name]) => `\`${name}\``);
  if (others.length > 0) {
    const takers = new Intl.ListFormat('en-GB').format(others);
    return invalidOption(`unknown flag ${flag}`, `It is for ${takers}, not for \`${command}\`. ${otherwise}`);
  }
  const prefix = flag.startsWith('--no-') ? '--no-' : '--';
  const near = commands
    .get(command)!
    .flatMap((name) => (name.startsWith('--') ? [prefix + name.slice(2)] : []));
  // Any letter is near any other.
  return invalidOption(
    `unknown flag ${flag}`,
    flag.length > 2 ? didYouMean(flag, near, otherwise) : otherwise,
  );
}

/** The flag that was probably left out before `word`. */
function flagForArgument(word: string, command: string): string | undefined {
  if (command === 'serve' && /^\d+$/.test(word)) return '--port';
  return command === 'doctor' || command === 'pin' ? '--context' : undefined;
}

/** For a word or a flag, without its dashes, that `command` does not take. */
export function unknownArgument(
  unknown: string,
  args: readonly string[],
  command: string,
  commands: FlagsByCommand,
): KdevproxyError {
  const help = seeHelp(command);
  const otherwise =
    command === 'run' ? `A command, or the operator's own arguments, go after \`--\`. ${help}` : help;
  const typed = [`--${unknown}`, `--no-${unknown}`, `-${unknown}`].find((flag) =>
    args.some((arg) => arg.split('=')[0] === flag),
  );
  if (!typed && args.includes(unknown)) {
    const [flag, word] = [flagForArgument(unknown, command), unknown.trim() ? unknown : `"${unknown}"`];
    return invalidOption(`unknown argument ${word}`, flag ? `Did you mean ${flag} ${word}?` : otherwise);
  }
  // yargs takes `-context` for seven flags.
  const bundle = args.find((arg) => /^-[a-z]{2}/i.test(arg) && unknown.length === 1 && arg.includes(unknown));
  return unknownFlag(typed ?? bundle?.split('=')[0] ?? `-${unknown}`, command, commands, otherwise);
}
