import { basename, dirname, resolve } from 'node:path';
import { fromHere, type ShellCommand, UNKNOWN, type Variables } from './shell.js';

/** How Python is started. Files are as the command names them. */
export interface PythonStart {
  readonly kopf: boolean;
  readonly files: readonly string[];
  readonly module: string | undefined;
}

/** What one command says of a program. */
export interface Mention {
  /** Its folder, if the command names its source. */
  readonly folder?: string | undefined;
  /** The name of its executable or its main class. */
  readonly name?: string | undefined;
  /** The command starts it, and does not only build it. */
  readonly starts: boolean;
  /** The command is that language's own tool. */
  readonly language?: string;
  readonly buildFlags: readonly string[];
  readonly args: readonly string[];
  readonly variables: Variables;
  readonly cwd: string;
  readonly python?: PythonStart;
}

export interface Statement extends Mention {
  /** `run` is for a laptop, `image` is the project's main image, and `build` is any other build. */
  readonly role: 'run' | 'image' | 'build';
  readonly file: string;
  /** As in "from the run target of Makefile". */
  readonly part?: string;
}

type Said = Partial<Mention> & Pick<Mention, 'starts'>;

const GO_VALUE =
  /^--?(o|p|C|tags|(ld|gc|asm)flags|mod(file)?|buildmode|installsuffix|exec|pkgdir|overlay|pgo)$/;
const CARGO_VALUE = /^(-[pFj]|--(bin|package|features|profile|target(-dir)?|manifest-path|example))$/;
const KOPF_VALUE = /^(-[mnpPL]|--(module|namespace|priority|peering|liveness|log-format|log-refkey))$/;
/** Its scope comes from `-n`, and nothing probes it on a laptop. */
const KOPF_LEFT_OUT = /^(-[mnAL]|--(module|namespace|all-namespaces|liveness))$/;

/** Splits `words` into flags with their values, and the other words. With `stops`, the first of those ends it. */
function parse(words: readonly string[], takesValue: RegExp, stops = false) {
  const [flags, rest]: [[string, string | undefined][], string[]] = [[], []];
  for (let at = 0; at < words.length; at++) {
    const word = words[at]!;
    const [, flag, value] = /^(-[^=]*)(?:=(.*))?$/s.exec(word) ?? [];
    if (word === '--' || (stops && !flag && word !== UNKNOWN))
      return { flags, rest: words.slice(word === '--' ? at + 1 : at) };
    if (flag) flags.push([flag, value ?? (takesValue.test(flag) ? words[++at] : undefined)]);
    else if (word !== UNKNOWN) rest.push(word);
  }
  return { flags, rest };
}

/** Only those that change what the program does. The others make it small or static, and cost time. */
function goFlags(flags: readonly [string, string | undefined][]): string[] {
  return flags.flatMap(([flag, value = '']) => {
    const tags = value.split(/[\s,]+/).filter((tag) => tag && !tag.includes(UNKNOWN));
    if (/^--?tags$/.test(flag) && tags.length > 0) return [`-tags=${tags.join(',')}`];
    const settings = [...value.matchAll(/-X[ =]['"]?([^\s'"=]+=[^\s'"]+)/g)]
      .map(([, setting]) => `-X ${setting}`)
      .filter((setting) => !setting.includes(UNKNOWN));
    return /^--?ldflags$/.test(flag) && settings.length > 0 ? [`-ldflags=${settings.join(' ')}`] : [];
  });
}

function go([verb, ...words]: readonly string[], cwd: string): Said[] {
  if (verb !== 'run' && verb !== 'build' && verb !== 'install') return [];
  const { flags, rest } = parse(words, GO_VALUE, true);
  const valueOf = (name: string) => flags.find(([flag]) => flag === name)?.[1];
  const [first = '.'] = rest;
  if (first.includes('@')) return [];
  const end = first.endsWith('.go') ? rest.findIndex((word) => !word.endsWith('.go')) : 1;
  const path = resolve(cwd, valueOf('-C') ?? '', fromHere(first).replace(/\/\.\.\.$/, ''));
  const output = valueOf('-o');
  return [
    {
      language: 'go',
      folder: first.endsWith('.go') ? dirname(path) : path,
      name: output && !output.endsWith('/') ? basename(output) : undefined,
      starts: verb === 'run',
      buildFlags: goFlags(flags),
      args: verb === 'run' && end > 0 ? rest.slice(end) : [],
    },
  ];
}

function cargo(all: readonly string[]): Said[] {
  const [verb, ...words] = all.filter((word) => !word.startsWith('+'));
  if (verb !== 'run' && verb !== 'build') return [];
  const { flags, rest } = parse(words, CARGO_VALUE, true);
  const valueOf = (names: RegExp) => flags.find(([flag]) => names.test(flag))?.[1];
  const buildFlags = flags
    .filter(([flag, value]) => /^-F$|features$/.test(flag) && value !== '' && !value?.includes(UNKNOWN))
    .map((parts) => parts.filter(Boolean).join('='));
  const name = valueOf(/^--(bin|example)$/) ?? valueOf(/^(-p|--package)$/);
  return [{ language: 'rust', name, starts: verb === 'run', buildFlags, args: rest }];
}

function kopf([verb, ...words]: readonly string[]): Said[] {
  if (verb !== 'run') return [];
  const { flags, rest } = parse(words, KOPF_VALUE);
  const module = flags.find(([flag]) => /^(-m|--module)$/.test(flag))?.[1];
  const args = flags
    .filter(([flag]) => !KOPF_LEFT_OUT.test(flag))
    .map((each) => each.filter(Boolean).join('='));
  return [{ language: 'python', starts: true, args, python: { kopf: true, files: rest, module } }];
}

function python(words: readonly string[]): Said[] {
  const at = words.findIndex((word) => word === '-m' || word.endsWith('.py'));
  if (at < 0) return [];
  const module = words[at] === '-m' ? words[at + 1] : undefined;
  const args = words.slice(at + (module ? 2 : 1));
  if (module === 'kopf') return kopf(args);
  const start = { kopf: false, files: module ? [] : [words[at]!], module };
  return [{ language: 'python', starts: true, args, python: start }];
}

function java(words: readonly string[]): Said[] {
  const { flags, rest } = parse(words, /^(-cp|-classpath|--class-path)$/, true);
  const isJar = flags.some(([flag]) => flag === '-jar');
  const name = isJar ? basename(rest[0] ?? '').replace(/(-[\d*].*)?\.jar$/, '') : rest[0];
  return [{ language: 'java', name, starts: true, args: rest.slice(1) }];
}

function said([program = '', ...words]: readonly string[], cwd: string): Said[] {
  const name = basename(program);
  if (/^(uv|poetry|pipenv|pdm)$/.test(name) && words[0] === 'run') return said(words.slice(1), cwd);
  if (/^(tini|dumb-init|catatonit)$/.test(name)) return said(parse(words, /^$/, true).rest, cwd);
  // `$(shell which go)` is unknown to us.
  if (/^(xx-)?go[\d.]*$/.test(name) || name === UNKNOWN) return go(words, cwd);
  if (name === 'cargo') return cargo(words);
  if (name === 'kopf') return kopf(words);
  if (name === 'java') return java(words);
  return /^python[\d.]*$/.test(name) ? python(words) : [{ name, starts: true, args: words }];
}

/** What commands say of the programs that they build and start. One that starts what another built inherits from it. */
export function mentionsIn(commands: readonly ShellCommand[], earlier: readonly Mention[] = []): Mention[] {
  const mentions = commands.flatMap(({ words, variables, cwd }) =>
    said(words, cwd).map((each): Mention => ({ buildFlags: [], args: [], variables, cwd, ...each })),
  );
  return mentions.map((mention) => {
    const isItsBuild = ({ starts, name }: Mention) => !starts && name === mention.name;
    const build = mention.language ? undefined : [...earlier, ...mentions].findLast(isItsBuild);
    return build ? { ...mention, folder: build.folder, buildFlags: build.buildFlags } : mention;
  });
}
