import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { isDeepStrictEqual, parseEnv } from 'node:util';
import { attempt } from '../../base/attempt.js';
import { KdevproxyError } from '../../base/errors.js';
import { checkWritable, writeFileAtomically } from '../../base/files/atomic.js';
import { isPipe } from '../../base/files/pipes.js';
import { type FileKind, MIB, readTextFile } from '../../base/files/text.js';
import { type Environment, isRunning } from '../../base/processes/programs.js';
import { parseEnvFile } from './entries.js';

const WRITTEN_FILE: FileKind = { noun: 'env file', code: 'INVALID_FILE', maxBytes: 16 * MIB };
const heading = (pid: number) => `# Written by kdevproxy (pid ${pid}), which removes it at exit.\n`;

/** Node drops every carriage return, however it is written. */
function nodeReads(spelling: string, value: string): boolean {
  return isDeepStrictEqual({ ...parseEnv(`A=${spelling}\nB=1`) }, { A: value.replaceAll('\r', ''), B: '1' });
}

function weRead(spelling: string, value: string): boolean {
  return isDeepStrictEqual(
    attempt(() => parseEnvFile(`\nA=${spelling}\n`, '')),
    [['A', value]],
  );
}

/**
 * Env files have no escapes that both a shell and Node know, so such a value is given twice. A shell takes the
 * first line and skips the here-document. For the others, the second assignment wins and the end is a comment.
 */
function assignTwice(name: string, value: string, spelling: string): string {
  const escaped = value.replace(
    /['"`\\%#\r\n]|^-/g,
    (sign) => `\\${sign.charCodeAt(0).toString(8).padStart(3, '0')}`,
  );
  // `$()` would drop the line breaks at the end, so a dot follows them for a moment.
  const forShell = /^\w+$/.test(name) ? `$(printf '${escaped}.'); ${name}=\${${name}%.}` : '';
  const end = `#${randomUUID()}`;
  return `${name}=${forShell} <<'${end}'\n${name}=${spelling}\n${end}\n`;
}

/** In the plainest spelling that fits, since most readers agree on that. Nothing if Node can read none. */
function assign(name: string, value: string): string | undefined {
  if (/^[\w@%+=:,./-]*$/.test(value)) return `${name}=${value}\n`;
  if (!value.includes("'")) return `${name}='${value}'\n`;
  if (!/["\\$`]/.test(value)) return `${name}="${value}"\n`;
  const spelling = [value, `"${value}"`, `\`${value}\``].find(
    (each) => nodeReads(each, value) && weRead(each, value),
  );
  return spelling && assignTwice(name, value, spelling);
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

export async function writeEnvFile(
  path: string,
  variables: Environment,
  warn?: (message: string) => void,
): Promise<void> {
  const lines = Object.entries(variables)
    // A shell that reads the file would run any other name as a command.
    .filter(([name]) => /^[a-z_][\w.-]*$/i.test(name))
    .map(([name, value = '']) => {
      const assignment = assign(name, value);
      if (assignment) return assignment;
      const reason = 'no quotes of an env file can hold its value';
      warn?.(`${name} is left out of ${path}: ${reason}. Set it in your IDE, or use kdevproxy run.`);
      return `# ${name} is left out: ${reason}.\n`;
    });
  await writeFileAtomically(path, heading(process.pid) + lines.join(''), 0o600);
}
