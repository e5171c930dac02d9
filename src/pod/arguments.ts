import { posix } from 'node:path';
import type { Container } from './spec.js';

/** Each runs the command that follows its own options. */
const LAUNCHER = /^(?:tini|dumb-init|catatonit|env|go-runner)$/;
/** Each runs the script, module or archive that follows its own options. */
const INTERPRETER = /^(?:(?:ba|a|da)?sh|python[\d.]*|node|java|dotnet|ruby)$/;
const SHELL = /^(?:ba|a|da)?sh$/;
/** Options of those whose value is a word of its own, and not the program. */
const TAKES_VALUE = /^(?:-cp|-classpath|--class-path|-r|--require|--import|-W|-X)$/;
/** The local build starts these with their subcommand already. */
const HAS_SUBCOMMAND = /^(?:helm|ansible)-operator$/;
/** Each runs whatever a project's file or its own subcommand says. */
const TASK_RUNNER = /^(?:npm|npx|yarn|pnpm|bun|deno|uv|poetry|pipenv|go|make)$/;
const SCRIPT = /\.(?:py|[cm]?[jt]s|jar|sh|rb|dll)$/;
const DATA_FILE = /\.[a-z]+$|^\/(?:etc|config|data|mnt|run|tmp|var)\//;

/** The local build names its own handlers, and the image's files are not here. */
const withoutHandlers = (words: readonly string[]) =>
  words.filter(
    (word, at) => !/\.py$|^-m$|^--module(?:=|$)/.test(word) && !/^(?:-m|--module)$/.test(words[at - 1] ?? ''),
  );

function afterProgram([program = '', ...words]: readonly string[]): readonly string[] | undefined {
  const name = posix.basename(program);
  if (HAS_SUBCOMMAND.test(name) && words[0] === 'run') return words.slice(1);
  if (name === 'kopf' && words[0] === 'run') return withoutHandlers(words.slice(1));
  if (TASK_RUNNER.test(name)) return undefined;
  if (!LAUNCHER.test(name) && !INTERPRETER.test(name)) return words;
  const start = words.findIndex(
    (word, at) => !/^-|^\w+=/.test(word) && !TAKES_VALUE.test(words[at - 1] ?? ''),
  );
  if (start < 0) return [];
  if (SHELL.test(name) && words.slice(0, start).some((word) => /^-[a-z]*c/.test(word))) return undefined;
  const runsAnother = LAUNCHER.test(name) || posix.basename(words[start]!) === 'kopf';
  return runsAnother ? afterProgram(words.slice(start)) : words.slice(start + 1);
}

/** With no `command`, the first of `args` is the program, unless the image has an entry point, which we cannot see. */
function startsWithProgram([first = '', ...rest]: readonly string[]): boolean {
  if (first.startsWith('-') || /=|:\/\//.test(first)) return false;
  if (SCRIPT.test(first)) return true;
  if (first.includes('/')) return /^\.?\/|^bin\//.test(first) && !DATA_FILE.test(first);
  // It is also the usual subcommand of a storage driver.
  if (first === 'node') return rest.some((word) => SCRIPT.test(word));
  return [LAUNCHER, INTERPRETER, HAS_SUBCOMMAND, TASK_RUNNER, /^kopf$/].some((kind) => kind.test(first));
}

/**
 * What the operator itself gets of the container's command line, with references not yet expanded.
 * Nothing if that cannot be told from what starts it, as in a shell's script.
 */
export function argumentsOf({
  command,
  args,
}: Pick<Container, 'command' | 'args'>): readonly string[] | undefined {
  return command.length > 0 || startsWithProgram(args) ? afterProgram([...command, ...args]) : args;
}
