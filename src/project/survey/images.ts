import { basename, dirname, relative, resolve } from 'node:path';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { parseYaml } from '../../base/files/yaml.js';
import { projectFile } from '../sources.js';
import type { MakeReader } from './make.js';
import { type ShellCommand, shellCommands, UNKNOWN } from './shell.js';
import { type Mention, mentionsIn, type Statement } from './statement.js';
import { EXAMPLES, type Tree } from './tree.js';

const DOCKERFILE = /^(?!bundle|catalog)([\w-]+\.)?(docker|container)file([.-](?!dockerignore)[\w.-]+)?$/i;
/** Where a project keeps the Dockerfile of its main image, the likeliest first. */
const MAIN_DOCKERFILE =
  /^((build|docker|package|images?|deploy|build-tools\/docker)\/)?(Docker|Container)file$/;
const BUILD_LIST = /^\.?(ko|goreleaser)\.ya?ml$/;
/** Each may cost a run of make. */
const MAX_DOCKERFILES = 12;

const Words = v.pipe(v.string(), v.parseJson(), v.array(v.string()));
const Text = v.fallback(v.optional(v.string()), undefined);
const Texts = v.fallback(v.array(v.string()), []);
const BuildList = v.object({
  builds: v.array(v.object({ dir: Text, main: Text, binary: Text, flags: Texts, tags: Texts })),
});

interface Stage {
  entry?: readonly string[] | undefined;
  command?: readonly string[] | undefined;
}

function startOf({ entry = [], command = [] }: Stage, cwd: string): ShellCommand[] {
  const words = [...entry, ...command];
  if (/^(ba)?sh$/.test(basename(words[0] ?? '')) && words[1] === '-c')
    return shellCommands(words[2] ?? '', cwd).slice(-1);
  return words.length > 0 ? [{ words, variables: {}, cwd }] : [];
}

/** What its RUN lines do, and what its stages start. The sources are taken to lie as they do in `context`. */
function dockerCommands(text: string, context: string): { build: ShellCommand[]; starts: ShellCommand[] } {
  const known: Record<string, string> = {};
  const build: ShellCommand[] = [];
  const stages: Stage[] = [{}];
  for (const line of text
    .replace(/^[ \t]*#.*\n/gm, '')
    .replace(/\\ *\n/g, ' ')
    .split('\n')) {
    const [, word = '', rest = ''] = /^\s*(\w+)\s+(?:--\S+\s+)*(.*)/.exec(line) ?? [];
    const instruction = word.toUpperCase();
    if (instruction === 'FROM') stages.unshift({});
    if (instruction === 'RUN') build.push(...shellCommands(rest, context, known));
    if (instruction === 'ARG' || instruction === 'ENV')
      Object.assign(known, shellCommands(`${rest} :`, context, known)[0]?.variables);
    if (instruction !== 'ENTRYPOINT' && instruction !== 'CMD') continue;
    const listed = v.safeParse(Words, rest);
    const words = listed.success ? listed.output : shellCommands(rest, context, known).at(-1)?.words;
    stages[0]![instruction === 'CMD' ? 'command' : 'entry'] = words;
  }
  return { build, starts: stages.flatMap((stage) => startOf(stage, context)) };
}

async function fromDockerfile(file: string, top: string, tree: Tree, make: MakeReader): Promise<Statement[]> {
  const isProject = tree.has(dirname(file), /^(go\.mod|Cargo\.toml|pyproject\.toml|package\.json)$/);
  const { build, starts } = dockerCommands(tree.text(file), isProject ? dirname(file) : top);
  const built = mentionsIn(await make.followed(build)).filter((each) => !each.starts);
  const role = MAIN_DOCKERFILE.test(relative(top, file)) ? 'image' : 'build';
  // An image that builds one program runs it, under whatever name or through whatever script.
  const only = new Set(built.map(({ folder, name }) => folder ?? name)).size === 1 ? built.at(-1) : undefined;
  const isRenamed = ({ language, folder, name }: Mention) =>
    starts.length === 1 && !language && !folder && !name?.endsWith('.sh');
  return [
    ...built.map((each): Statement => ({ ...each, file, role: each === only ? role : 'build' })),
    ...mentionsIn(starts, built).map((each): Statement => ({
      ...each,
      folder: isRenamed(each) ? only?.folder : each.folder,
      file,
      role,
    })),
  ];
}

/** ko and goreleaser list their builds alike. */
function listedBuilds(file: string, text: string): ShellCommand[] {
  const parsed = v.safeParse(
    BuildList,
    attempt(() => parseYaml(text, file, projectFile('build list'))[0]),
  );
  return (parsed.success ? parsed.output.builds : []).map(({ dir = '', main = '.', binary, flags, tags }) => {
    const words = [...flags, `-tags=${tags.join(',')}`, ...(binary ? ['-o', binary] : []), main];
    return {
      words: ['go', 'build', ...words.map((word) => word.replace(/\{\{.*\}\}/, UNKNOWN))],
      variables: {},
      cwd: resolve(dirname(file), dir),
    };
  });
}

/** A Tiltfile is a program, but its build commands stand in it as text. */
function tiltBuilds(file: string, text: string): ShellCommand[] {
  const quoted = [...text.matchAll(/(['"])([^'"\n]*\b(?:go|cargo) build\b[^\n]*?)\1/g)];
  return quoted.flatMap(([, , script]) =>
    shellCommands(script!.replace(/%s|\{\w*\}/g, UNKNOWN), dirname(file)),
  );
}

/** Which programs the project in `top` builds for release, and what its images start. */
export async function imageStatements(top: string, tree: Tree, make: MakeReader): Promise<Statement[]> {
  const folders = tree.folders(top, (name) => EXAMPLES.test(name));
  const dockerfiles = tree.filesIn(folders, DOCKERFILE, MAX_DOCKERFILES);
  const stated = (file: string, commands: ShellCommand[]) =>
    mentionsIn(commands)
      .filter(({ starts }) => !starts)
      .map((each): Statement => ({ ...each, file, role: 'build' }));
  return [
    ...(await Promise.all(dockerfiles.map((file) => fromDockerfile(file, top, tree, make)))).flat(),
    ...tree.filesIn([top], BUILD_LIST).flatMap((file) => stated(file, listedBuilds(file, tree.text(file)))),
    ...tree.filesIn([top], /^Tiltfile$/).flatMap((file) => stated(file, tiltBuilds(file, tree.text(file)))),
  ];
}
