import { existsSync } from 'node:fs';
import { parse, TomlError } from 'smol-toml';
import { KdevproxyError } from '../base/errors.js';
import { MIB, readTextFile } from '../base/files/text.js';

/** A file that is not there is empty. */
export async function readToml(path: string): Promise<unknown> {
  if (!existsSync(path)) return {};
  const text = await readTextFile(path, { noun: 'project file', code: 'INVALID_FILE', maxBytes: MIB });
  try {
    return parse(text);
  } catch (cause) {
    if (!(cause instanceof TomlError)) throw cause;
    const reason = cause.message.split('\n')[0]!.replace(/^Invalid TOML document: /, '');
    throw new KdevproxyError('INVALID_FILE', `${path} is not valid TOML: ${reason} at line ${cause.line}`, {
      hint: 'Correct the file and try again.',
      cause,
    });
  }
}
