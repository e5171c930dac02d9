import { execFile } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { abortedError, codeOf, KdevproxyError } from '../../base/errors.js';
import { MANIFEST } from '../../base/files/manifests.js';
import { MIB } from '../../base/files/text.js';
import { type Environment, findProgram, isExecutable, isFolder } from '../../base/processes/programs.js';
import { PROJECT_FILES } from './inputs.js';

const TIMEOUT_MS = 120_000;
const PROJECT_MARKS = [...PROJECT_FILES, '.git', 'PROJECT', 'Makefile', 'requirements.txt', 'kdevproxy.yaml'];

/** What a chart may ask of the cluster that it is installed in. */
export interface Capabilities {
  readonly version: string;
  /** Each as `apps/v1` and as `apps/v1/Deployment`. */
  readonly apis: readonly string[];
}

/** One rendering of one folder. */
export interface Rendering {
  /** As the user named it. */
  readonly path: string;
  readonly folder: string;
  readonly env: Environment;
  readonly cluster: Capabilities | undefined;
  readonly signal: AbortSignal | undefined;
}

/** The `bin/` of each project that holds `folder`, nearest first. A stranger's `/tmp/bin` is none of them. */
function projectBins(folder: string): string[] {
  const isProject = PROJECT_MARKS.some((name) => existsSync(join(folder, name)));
  const isTop = existsSync(join(folder, '.git')) || dirname(folder) === folder;
  return [...(isProject ? [join(folder, 'bin')] : []), ...(isTop ? [] : projectBins(dirname(folder)))];
}

/** Some Makefiles keep a tool under its version alone, as `bin/kustomize-v5.3.0`. */
export function findTool(name: string, folder: string, env: Environment): string | undefined {
  const own = [...projectBins(folder), resolve('bin')].filter(isFolder).flatMap((bin) => {
    const versioned = readdirSync(bin).filter((entry) => entry.startsWith(`${name}-v`));
    return [name, ...versioned.toSorted().toReversed()].map((entry) => join(bin, entry));
  });
  return own.find(isExecutable) ?? findProgram(name, env);
}

/** Lends an empty folder, so that no rendering has to change the user's files. */
export async function inScratchFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'kdevproxy-render-'));
  return work(folder).finally(() => rm(folder, { recursive: true, force: true }));
}

export function missingRenderer(path: string, needed: string): KdevproxyError {
  return new KdevproxyError('COMMAND_NOT_FOUND', `cannot render ${path} without ${needed}`, {
    hint: "Install it on your PATH or in the project's bin/, or give a file that is already rendered.",
  });
}

/** Gives what the renderer prints. `shown` is the command for the user to try, which names no secret value. */
export function render(
  program: string,
  args: readonly string[],
  shown: string,
  { path, env, signal }: Rendering,
): Promise<string> {
  const options = { env, signal, timeout: TIMEOUT_MS, maxBuffer: MANIFEST.maxBytes };
  return new Promise((succeed, reject) => {
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      if (!error) return succeed(stdout);
      if (signal?.aborted) return reject(abortedError(signal));
      const complaint = stderr
        .replace(/^# Warning:.*|.*found symbolic link.*/gm, '')
        .trim()
        .replace(/\s*\n\s*/g, ' ');
      let reason = complaint.slice(0, 2000) || error.message.trim();
      if (error.killed) reason = `no result within ${TIMEOUT_MS / 1000} s`;
      if (codeOf(error) === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER')
        reason = `the result is larger than the limit of ${MANIFEST.maxBytes / MIB} MiB`;
      const hint = `\`${shown}\` has to succeed.`;
      reject(new KdevproxyError('INVALID_FILE', `cannot render ${path}: ${reason}`, { hint }));
    });
    child.stdin?.end();
  });
}
