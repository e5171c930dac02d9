import { resolve } from 'node:path';

/** Stands for what only running a command would tell. */
export const UNKNOWN = '__UNKNOWN__';

/** A path that starts with something unknown mostly starts with the project's folder, as `$(shell pwd)/cmd` does. */
export const fromHere = (path: string) => path.replace(new RegExp(`^${UNKNOWN}(/\\.\\.)*(?=/|$)`), '.');

export type Variables = Readonly<Record<string, string>>;

export interface ShellCommand {
  readonly words: readonly string[];
  /** Those set before it on its line, or exported earlier. */
  readonly variables: Variables;
  readonly cwd: string;
}

const SUBSTITUTION = /\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\$\{[^}]*\}|\$[\w@*]\w*/.source;
/** A quote that is never closed takes the rest. To fail there would try every way of reading it. */
const PIECE = new RegExp(
  `'[^']*'|"(?:\\\\.|${SUBSTITUTION}|[^"])*?(?:"|$)|\\\\.|${SUBSTITUTION}|[^\\s'"\\\\;&|()<>]`,
  'gs',
);
const TOKEN = new RegExp(`#[^\\n]*|\\d?[<>]+&?|[;&|()\\n]|(?:${PIECE.source})+`, 'gs');
const IN_QUOTES = new RegExp(`\\\\["\\\\$]|${SUBSTITUTION}`, 'g');
const ASSIGNMENT = /^([A-Za-z_]\w*)=(.*)$/s;
/** Each runs the words that follow it. */
const PREFIX = /^(env|exec|time|nohup|then|else|do|\{|export)$/;

function substituted(piece: string, known: Variables, cwd: string): string {
  if (piece.startsWith('\\')) return piece.slice(1);
  if (/^(\$\(pwd\)|`pwd`|\$\{?PWD\}?)$/.test(piece)) return cwd;
  const [, name, fallback] = /^\$\{?(\w+)(?::?[-=](.*))?\}?$/.exec(piece.replace(/\}$/, '')) ?? [];
  if (name) return known[name] || (fallback ?? known[name] ?? UNKNOWN);
  return piece.length > 1 ? UNKNOWN : piece;
}

function unquoted(word: string, known: Variables, cwd: string): string {
  return word.replace(PIECE, (piece) => {
    if (piece.startsWith("'")) return piece.slice(1, -1);
    if (!piece.startsWith('"')) return substituted(piece, known, cwd);
    return piece.slice(1, -1).replace(IN_QUOTES, (inner) => substituted(inner, known, cwd));
  });
}

/** The commands of a script that one shell runs. It runs nothing, and takes every branch. */
export function shellCommands(script: string, start: string, given: Variables = {}): ShellCommand[] {
  const commands: ShellCommand[] = [];
  const exported: Record<string, string> = {};
  const known = { ...given };
  let [cwd, words, isRedirected] = [start, [] as string[], false];

  function finish(): void {
    const variables: Record<string, string> = {};
    const isExport = words[0] === 'export';
    for (; words.length > 0; words.shift()) {
      const [, name, value = ''] = ASSIGNMENT.exec(words[0]!) ?? [];
      if (name) variables[name] = value;
      else if (!PREFIX.test(words[0]!)) break;
    }
    if (isExport) Object.assign(exported, variables);
    if (words.length === 0) Object.assign(known, variables);
    else if (words[0] === 'cd') cwd = resolve(cwd, fromHere(words[1] ?? ''));
    else commands.push({ words, variables: { ...exported, ...variables }, cwd });
    words = [];
  }

  for (const [token] of script.replaceAll('\\\n', ' ').matchAll(TOKEN)) {
    if (/^[;&|()\n]$/.test(token)) finish();
    else if (/^\d?[<>]/.test(token)) isRedirected = true;
    else if (isRedirected) isRedirected = false;
    else if (!token.startsWith('#')) {
      const word = unquoted(token, known, cwd);
      if (word || /['"]/.test(token)) words.push(word);
    }
  }
  finish();
  return commands;
}
