import { invalidOption, type KdevproxyError } from '../errors.js';
import type { Environment } from './programs.js';

/** Linux's limit for one `NAME=value`, with the NUL that ends it. Other systems limit only the sum. */
const MAX_VARIABLE_BYTES = process.platform === 'linux' ? 128 * 1024 : Infinity;
const HINT = 'Put the value in a file, and pass the path of that file.';

function longestIn(env: Environment): { name: string; bytes: number } {
  return Object.entries(env)
    .map(([name, value]) => ({ name, bytes: Buffer.byteLength(`${name}=${value}`) }))
    .reduce((longest, next) => (next.bytes > longest.bytes ? next : longest), { name: '', bytes: 0 });
}

/** Fails if no program could be started with one of these variables. */
export function checkVariableSizes(env: Environment): void {
  const { name, bytes } = longestIn(env);
  if (bytes < MAX_VARIABLE_BYTES) return;
  throw invalidOption(
    `the variable ${name} is too long: ${bytes} bytes with its name, where the system allows ${MAX_VARIABLE_BYTES - 1}`,
    HINT,
  );
}

/** The system says only "argument list too long". */
export function tooLargeError(program: string, env: Environment): KdevproxyError {
  const { name, bytes } = longestIn(env);
  return invalidOption(
    `cannot start ${program}: its variables and arguments are too long for the system; the longest variable is ${name}, with ${bytes} bytes`,
    HINT,
  );
}
