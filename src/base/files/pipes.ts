import { existsSync, statSync } from 'node:fs';

/** As in `--env-file <(sops -d secrets.env)`. It can be read once, and cannot be watched. */
export function isPipe(path: string): boolean {
  const stats = existsSync(path) ? statSync(path) : undefined;
  return !!stats && !stats.isFile() && !stats.isDirectory();
}

/** Reads a file afresh at each call, and a pipe only at the first. */
export function rememberingPipes<T>(read: (path: string) => Promise<T>): (path: string) => Promise<T> {
  const piped = new Map<string, Promise<T>>();
  return (path) => {
    if (!piped.has(path) && isPipe(path)) piped.set(path, read(path));
    return piped.get(path) ?? read(path);
  };
}
