import { type FSWatcher, watch } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../../base/errors.js';
import { type Entry, inTurns, signatureOf, walk } from '../../base/files/walk.js';
import { ignore } from '../../base/ignore.js';
import { Turns } from '../../base/turns.js';
import { poll } from '../../base/waiting.js';
import type { IgnoreRules } from './ignore-rules.js';

export const POLL_MS = 200;
/** On macOS one watch covers a tree, and thousands would be slow. */
const WATCHES_TREES = process.platform === 'darwin';
/** Linux has queued the event by the time that a write returns. macOS gathers them for 50 ms. */
const NOTICE_MS = process.platform === 'linux' ? 2 : 60;
const HARMLESS = ['ENOENT', 'ENOTDIR', 'EACCES', 'EPERM', 'ELOOP'];

/** Tells of each path at which something may have happened. */
export interface Tree {
  /** All that the rules now cover. Each folder is watched from when it is taken out. */
  scan(): Promise<IterableIterator<Entry>>;
  /** Resolves when all writes up to now have been told of. */
  catchUp(): Promise<void>;
  close(): void;
}

function* entriesOf(rules: IgnoreRules): Generator<Entry> {
  for (const top of rules.tops) yield* walk(top, (folder) => rules.enters(folder));
}

/** One watch for each folder. Libraries watch each file too, and look at it on another thread before they tell. */
export function watchedTree(
  rules: IgnoreRules,
  notice: (path: string) => void,
  onError: (error: unknown) => void,
): Tree {
  const watchers = new Map<string, FSWatcher>();
  const folders = new Map<string, Set<string>>();
  let isClosed = false;

  function listen({ path, isFolder, isLink }: Entry): void {
    const isWhole = (folder: string) => WATCHES_TREES && !rules.ignores(folder, true);
    if (isClosed || watchers.has(path) || (!isLink && isWhole(path) && isWhole(dirname(path)))) return;
    try {
      const watcher = watch(path, { recursive: isFolder && isWhole(path) }, (event, name) => {
        const changed = isFolder && name ? join(path, name) : path;
        if (!folders.has(dirname(changed))) return;
        // A watch stays with what was removed, not with what took its name.
        if (event === 'rename' || !isFolder) renew(changed);
        else notice(changed);
      });
      watchers.set(path, watcher.on('error', onError));
    } catch (error) {
      if (!HARMLESS.includes(codeOf(error) ?? '')) onError(error);
    }
  }

  function add(entry: Entry): void {
    const { path, isFolder, isLink } = entry;
    folders.get(dirname(path))?.add(path);
    if (isFolder && !folders.has(path)) folders.set(path, new Set());
    if (isFolder || (isLink && !rules.ignores(path, false))) listen(entry);
  }

  function forget(path: string): void {
    watchers.get(path)?.close();
    watchers.delete(path);
    for (const child of folders.get(path) ?? []) forget(child);
    folders.get(dirname(path))?.delete(path);
    if (!folders.delete(path)) notice(path);
  }

  function renew(path: string): void {
    forget(path);
    for (const entry of walk(path, (folder) => rules.enters(folder))) {
      add(entry);
      if (!entry.isFolder) notice(entry.path);
    }
  }

  function* adding(): Generator<Entry> {
    for (const entry of entriesOf(rules)) {
      if (isClosed) return;
      add(entry);
      yield entry;
    }
  }

  return {
    scan: () => Promise.resolve(adding()),
    catchUp: () => sleep(NOTICE_MS),
    close() {
      isClosed = true;
      for (const watcher of watchers.values()) watcher.close();
    },
  };
}

/** For a mounted folder, which sends no events. */
export function polledTree(rules: IgnoreRules, notice: (path: string) => void): Tree {
  const closing = new AbortController();
  let known: Map<string, string | undefined> | undefined;
  const rounds = new Turns();

  async function compare(): Promise<void> {
    const now = new Map<string, string | undefined>();
    await inTurns(entriesOf(rules), ({ path, isFolder }) => {
      if (!isFolder && !rules.ignores(path, false)) now.set(path, signatureOf(path));
    });
    if (known)
      for (const path of new Set([...known.keys(), ...now.keys()]))
        if (known.get(path) !== now.get(path)) notice(path);
    known = now;
  }

  const catchUp = () => rounds.take(compare);
  poll(catchUp, { pauseMs: POLL_MS, signal: closing.signal }).catch(ignore);
  return {
    scan: () =>
      catchUp().then(() =>
        [...known!.keys()].map((path) => ({ path, isFolder: false, isLink: false })).values(),
      ),
    catchUp,
    close: () => closing.abort(),
  };
}
