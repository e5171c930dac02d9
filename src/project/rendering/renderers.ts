import { execFile } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { abortedError, codeOf, KdevproxyError } from '../../base/errors.js';
import { MANIFEST } from '../../base/files/manifests.js';
import { MIB } from '../../base/files/text.js';
import { type Environment, findProgram, isExecutable, isFolder } from '../../base/processes/programs.js';
import { PROJECT_FILES } from './inputs.js';

const TIMEOUT_MS = 120_000;
const PROJECT_MARKS = [...PROJECT_FILES, '.git', 'PROJECT', 'Makefile', 'requirements.txt', 'kdevproxy.yaml'];

export interface Renderer {
  readonly program: string;
  readonly args: readonly string[];
}

/** The `bin/` of each project that holds `folder`, nearest first. A stranger's `/tmp/bin` is none of them. */
function projectBins(folder: string): string[] {
  const isProject = PROJECT_MARKS.some((name) => existsSync(join(folder, name)));
  const isTop = existsSync(join(folder, '.git')) || dirname(folder) === folder;
  return [...(isProject ? [join(folder, 'bin')] : []), ...(isTop ? [] : projectBins(dirname(folder)))];
}

/** Some Makefiles keep a tool under its version alone, as `bin/kustomize-v5.3.0`. */
function findTool(name: string, folder: string, env: Environment): string | undefined {
  const own = [...projectBins(folder), resolve('bin')].filter(isFolder).flatMap((bin) => {
    const versioned = readdirSync(bin).filter((entry) => entry.startsWith(`${name}-v`));
    return [name, ...versioned.toSorted().toReversed()].map((entry) => join(bin, entry));
  });
  return own.find(isExecutable) ?? findProgram(name, env);
}

export function findKustomize(folder: string, env: Environment): Renderer | undefined {
  const kustomize = findTool('kustomize', folder, env);
  if (kustomize) return { program: kustomize, args: ['build', folder] };
  const kubectl = findTool('kubectl', folder, env);
  return kubectl ? { program: kubectl, args: ['kustomize', folder] } : undefined;
}

/** The release is named after the chart's folder, as far as Helm's rules for names allow. */
export function findHelm(folder: string, env: Environment, namespace: string): Renderer | undefined {
  const program = findTool('helm', folder, env);
  const words = basename(folder)
    .toLowerCase()
    .slice(0, 53)
    .match(/[a-z\d]+/g) ?? ['release'];
  const flags = ['--include-crds', '--skip-tests', `--namespace=${namespace}`];
  return program ? { program, args: ['template', words.join('-'), folder, ...flags] } : undefined;
}

/** Gives what the renderer prints. `path` is the folder as the user named it. */
export function render(
  { program, args }: Renderer,
  path: string,
  env: Environment,
  signal: AbortSignal | undefined,
): Promise<string> {
  const options = { env, signal, timeout: TIMEOUT_MS, maxBuffer: MANIFEST.maxBytes };
  return new Promise((succeed, reject) => {
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      if (!error) return succeed(stdout);
      if (signal?.aborted) return reject(abortedError(signal));
      const complaint = stderr
        .replace(/^# Warning:.*/gm, '')
        .trim()
        .replace(/\s*\n\s*/g, ' ');
      let reason = complaint.slice(0, 2000) || error.message.trim();
      if (error.killed) reason = `no result within ${TIMEOUT_MS / 1000} s`;
      if (codeOf(error) === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER')
        reason = `the result is larger than the limit of ${MANIFEST.maxBytes / MIB} MiB`;
      const hint = `\`${[program, ...args].join(' ')}\` has to succeed.`;
      reject(new KdevproxyError('INVALID_FILE', `cannot render ${path}: ${reason}`, { hint }));
    });
    child.stdin?.end();
  });
}
