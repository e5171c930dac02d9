import { spawnSync } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';

export function findProgram(name: string): string | undefined {
  const folders = [process.env.KUBEBUILDER_ASSETS, ...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'];
  return folders
    .flatMap((folder) => (folder ? [join(folder, name)] : []))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}

/** Skips the running test or suite, and says why. CI forbids skips. */
export function skip(context: Mocha.Context, reason: string): never {
  console.log(`      skipped: ${reason}`);
  return context.skip();
}

/** The path of a system program. Call it as `needProgram(this, 'helm')` in a test or a `before` hook. */
export function needProgram(context: Mocha.Context, name: string): string {
  return findProgram(name) ?? skip(context, `${name} is not installed`);
}

/** A Python that has the official client. */
export function needPythonClient(context: Mocha.Context): string {
  const hasClient = (python: string) => spawnSync(python, ['-c', 'import kubernetes']).status === 0;
  return (
    ['python3', '/usr/bin/python3'].find(hasClient) ??
    skip(context, "Python's kubernetes package is not installed")
  );
}
