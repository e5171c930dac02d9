import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';

export interface Binaries {
  readonly etcd: string;
  readonly apiServer: string;
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** An absolute path, because the programs run in another folder. */
export function programIn(folders: readonly string[], name: string): string | undefined {
  return folders.map((folder) => resolve(folder, name)).find(isProgram);
}

export function binariesIn(folders: readonly string[]): Binaries | undefined {
  const etcd = programIn(folders, 'etcd');
  const apiServer = programIn(folders, 'kube-apiserver');
  return etcd && apiServer ? { etcd, apiServer } : undefined;
}

export function pathFolders(env: NodeJS.ProcessEnv): string[] {
  return (env.PATH ?? '').split(delimiter).filter(Boolean);
}
