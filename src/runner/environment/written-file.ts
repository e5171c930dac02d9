import { existsSync } from 'node:fs';
import { KdevproxyError } from '../../base/errors.js';
import { checkWritable, writeFileAtomically } from '../../base/files/atomic.js';
import { isPipe } from '../../base/files/pipes.js';
import { type FileKind, MIB, readTextFile } from '../../base/files/text.js';
import { type Environment, isRunning } from '../../base/processes/programs.js';

const WRITTEN_FILE: FileKind = { noun: 'env file', code: 'INVALID_FILE', maxBytes: 16 * MIB };
const heading = (pid: number) => `# Written by kdevproxy (pid ${pid}), which removes it at exit.\n`;

/** In the plainest spelling that fits, since that is the one on which shells and IDEs agree. */
function spell(value: string): string {
  if (/^[\w@%+=:,./-]*$/.test(value)) return value;
  return value.includes("'") ? `"${value.replace(/["\\$`]/g, '\\$&')}"` : `'${value}'`;
}

async function whyNotFree(path: string): Promise<string | undefined> {
  if (isPipe(path)) return 'is not a regular file';
  const text = existsSync(path) ? await readTextFile(path, WRITTEN_FILE) : '';
  if (!text) return undefined;
  const writer = Number(/\d+/.exec(text)?.[0]);
  if (!text.startsWith(heading(writer))) return 'exists, and kdevproxy did not write it';
  return isRunning(writer) ? `is in use by another kdevproxy (pid ${writer})` : undefined;
}

/** Fails unless `--write-env` can write `path`, and later remove it, without destroying anything. */
export async function checkEnvDestination(path: string): Promise<void> {
  await checkWritable(path);
  const problem = await whyNotFree(path);
  if (!problem) return;
  throw new KdevproxyError('INVALID_FILE', `${path} ${problem}`, {
    hint: 'It was left untouched. Give --write-env another path.',
  });
}

export function writeEnvFile(path: string, variables: Environment): Promise<void> {
  const lines = Object.entries(variables)
    // A shell that reads the file would run any other name as a command.
    .filter(([name]) => /^[a-z_][\w.-]*$/i.test(name))
    .map(([name, value = '']) => `${name}=${spell(value)}\n`);
  return writeFileAtomically(path, heading(process.pid) + lines.join(''), 0o600);
}
