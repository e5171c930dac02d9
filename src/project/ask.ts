import { execFile } from 'node:child_process';
import type { Command, Environment } from '../base/processes/programs.js';

const TIMEOUT_MS = 30_000;

/** Puts a short question to a toolchain. It gives the output, or nothing if the program failed. */
export function ask({ program, args, cwd }: Command, env: Environment): Promise<string | undefined> {
  return new Promise((resolve) => {
    execFile(program, args, { cwd, env, timeout: TIMEOUT_MS }, (error, stdout) =>
      resolve(error ? undefined : stdout),
    );
  });
}

export async function pythonHas(module: string, python: Command, env: Environment): Promise<boolean> {
  // The working folder is kept out, where an operator.py would hide the standard library's.
  const script = `import sys; sys.path = [p for p in sys.path if p]; import importlib.util as u; sys.exit(not u.find_spec("${module}"))`;
  return (await ask({ ...python, args: ['-c', script] }, env)) !== undefined;
}
