import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { constants, openSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { promisify } from 'node:util';

/** Finds the system's tools, whatever the user's PATH holds. */
export const SYSTEM_PATH = `/usr/bin:/bin:${process.env['PATH'] ?? ''}`;

/** What children write to `fd` comes out of `output`. */
export interface Channel {
  readonly fd: number;
  readonly output: Readable;
}

/** Node's own pipes are sockets, through which a program cannot open /dev/stdout or /dev/stderr. */
export async function makePipes(folder: string, count: number): Promise<string[]> {
  const paths = Array.from({ length: count }, () => join(folder, randomUUID()));
  await promisify(execFile)('mkfifo', paths, { env: { PATH: SYSTEM_PATH } });
  return paths;
}

/** Opens one of those, and removes its name. */
export function openPipe(path: string): Channel {
  const reading = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const fd = openSync(path, constants.O_WRONLY);
  rmSync(path);
  return { fd, output: new Socket({ fd: reading, writable: false }) };
}
