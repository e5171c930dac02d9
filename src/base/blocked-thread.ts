import type { Server } from 'node:net';
import { Worker } from 'node:worker_threads';
import * as v from 'valibot';
import type { Guarded, ToWatcher } from './blocked/messages.js';
import { ignore } from './ignore.js';

/** The same file from `src/`, from `dist/` and from the command's bundle. */
const WATCHER = new URL('../../dist/base/blocked/watcher.js', import.meta.url);

/** Node has no documented way to share a listening socket while its thread is blocked. Without this one, we do nothing. */
const WithDescriptor = v.object({ _handle: v.object({ fd: v.pipe(v.number(), v.minValue(0)) }) });

let watcher: Worker | undefined;

function tell(message: ToWatcher): void {
  if (!watcher) {
    watcher = new Worker(WATCHER, { execArgv: [] }).on('error', ignore).on('message', () => tell('awake'));
    watcher.unref();
  }
  // oxlint-disable-next-line unicorn/require-post-message-target-origin -- that is for windows
  watcher.postMessage(message);
}

/**
 * A program that `execSync` starts cannot be served by `server`, which shares the blocked thread. Until the server
 * closes, such a program gets an error that says so, and does not wait for ever. Call this once it listens.
 */
export function refuseWhileBlocked(server: Server, tls?: Guarded['tls']): void {
  const address = server.address();
  const parsed = v.safeParse(WithDescriptor, server);
  if (!address || typeof address === 'string' || !parsed.success) return;
  const { port } = address;
  // oxlint-disable-next-line no-underscore-dangle -- Node's name
  tell({ port, guarded: { descriptor: parsed.output._handle.fd, tls } });
  server.once('close', () => tell({ port, guarded: undefined }));
}
