import type { Stats } from 'node:fs';
import { basename, dirname, relative } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { explain } from '../../base/errors.js';
import { type Entry, inTurns, pathsIn, statsOf } from '../../base/files/walk.js';
import { type Logger, onceEach } from '../../base/logger.js';
import { waitAtMost } from '../../base/waiting.js';
import { Bursts } from './bursts.js';
import { Contents } from './contents.js';
import { IgnoreRules, type Inputs, type WatchScope } from './ignore-rules.js';
import { DEFAULT_DEBOUNCE_MS } from './options.js';
import { POLL_MS, polledTree, watchedTree } from './trees.js';

/** Enough for an editor to end the few calls that make up one save. */
const ONE_SAVE_MS = 15;
/** How many a start waits for, and how long for their reading. A large project's rest follows slowly, beside the build. */
const FIRST_ENTRIES = 1000;
const READING_MS = 100;
/** File times come from a clock that lags by a tick. */
const CLOCK_TICK_MS = 10;

export interface WatcherOptions extends WatchScope {
  readonly poll: boolean;
  /** Without it, a single save is reported at once. */
  readonly debounceMs?: number | undefined;
  readonly logger: Logger;
  /** Called once for each burst, with the files whose content is not what it was. With none, any may have changed. */
  readonly onChange: (paths: readonly string[]) => void;
}

export interface Watcher {
  /** Reports nothing until `release`, because a build may leave files half written meanwhile. */
  hold(): void;
  /** Reports what is different now. With `awaitWrites`, that includes writes of this very moment. */
  release(awaitWrites?: boolean): Promise<void>;
  /** Watches these too. One that was written after `readAt`, when a build began to read them, has changed. */
  include(inputs: Inputs, readAt: number): Promise<void>;
  close(): Promise<void>;
}

const isNewer = ({ ctimeMs }: Stats, time: number) => ctimeMs >= time - CLOCK_TICK_MS;

/** Leaves the rest to be read later, as `break` would not. */
function take<T>(items: Iterator<T, unknown>, count: number): T[] {
  const next = () => items.next();
  return Array.from({ length: count }, next).flatMap((item) => (item.done ? [] : [item.value]));
}

/** Whether a folder's latest change is a new entry, such as the `__pycache__` of an operator that starts. */
function wasLastAddedTo(folder: string): boolean {
  const changedAt = statsOf(folder)?.ctimeMs ?? Infinity;
  return pathsIn(folder).some((path) => (statsOf(path)?.birthtimeMs ?? 0) >= changedAt - CLOCK_TICK_MS);
}

export async function startWatcher(options: WatcherOptions): Promise<Watcher> {
  const { poll, debounceMs, logger, onChange } = options;
  const rules = new IgnoreRules(options);
  const contents = new Contents();
  let isReporting = false;
  let isClosed = false;
  let isHeld = false;
  const report = (changed: readonly string[]) => {
    if (isReporting && changed.length > 0) onChange(changed);
  };
  // Polling sees a burst in instalments, which a shorter quiet time would take for several bursts.
  const lagMs = poll ? POLL_MS : 0;
  const bursts = new Bursts({
    shortMs: (debounceMs ?? ONE_SAVE_MS) + lagMs,
    longMs: (debounceMs ?? DEFAULT_DEBOUNCE_MS) + lagMs,
    isHalfSaved: (path) => contents.has(path) && !statsOf(path)?.size,
    async handle(paths) {
      if (isHeld) await contents.noteDuringBuild(paths);
      else report(await contents.changedAmong(paths));
    },
  });

  function notice(path: string): void {
    if (isClosed) return;
    if (isReporting && basename(path) === '.gitignore') {
      rules.reload();
      void widen(Date.now());
    }
    if (!rules.ignores(path, false)) bursts.add(path);
  }
  const warn = onceEach(logger);
  const onError = (error: unknown) =>
    warn(`some files are not watched: ${explain(error).split(',')[0]}. Try --ignore or --poll.`);
  const tree = poll ? polledTree(rules, notice) : watchedTree(rules, notice, onError);

  /** What a file held at `readAt` can be learned only if nothing has written it since. */
  function learn(files: readonly string[], readAt: () => number): Promise<void> {
    async function learnOne(path: string): Promise<void> {
      const stats = !isClosed && !rules.ignores(path, false) && statsOf(path);
      if (!stats) return;
      if (isNewer(stats, readAt())) bursts.add(path);
      else await contents.learn(path);
    }
    return inTurns(files, learnOne, () => !isReporting);
  }

  /** For entries that a build may have read at `readAt`, before they were watched. Gives the unread files. */
  async function catchUpWith(entries: Iterable<Entry>, readAt: number, onRemoval?: (folder: string) => void) {
    const unread: string[] = [];
    function compare({ path, isFolder, isLink }: Entry): void {
      if (!isFolder && !contents.meet(path)) return;
      const stats = statsOf(path);
      const isChanged = !!stats && isNewer(stats, readAt);
      if (!stats && !isLink && !rules.ignores(path, isFolder)) onRemoval?.(dirname(path));
      else if (isFolder && isChanged && !wasLastAddedTo(path)) onRemoval?.(path);
      if (isFolder) return;
      if (isChanged) notice(path);
      else unread.push(path);
    }
    await inTurns(entries, compare, () => !onRemoval);
    return unread;
  }

  /** Nothing tells which file it was. */
  function reportRemoval(folder: string): void {
    logger.info(`something in ${relative('', folder)} was removed`);
    onChange([]);
  }

  async function widen(readAt: number): Promise<void> {
    await watchingRest;
    await learn(await catchUpWith(await tree.scan(), readAt), () => readAt);
  }

  const entries = await tree.scan();
  const first = take(entries, FIRST_ENTRIES).filter(({ path, isFolder }) => !isFolder && contents.meet(path));
  let startedAt = Infinity;
  await waitAtMost(
    READING_MS,
    learn(
      first.map(({ path }) => path),
      () => startedAt,
    ),
  );
  await bursts.flush();
  startedAt = Date.now();
  isReporting = true;
  const watchingRest = setImmediate().then(() => catchUpWith(entries, startedAt, reportRemoval));
  void watchingRest.then((unread) => learn(unread, () => startedAt));

  return {
    hold() {
      isHeld = true;
    },
    async release(awaitWrites = true) {
      if (awaitWrites) await tree.catchUp();
      await bursts.flush();
      isHeld = false;
      report(await contents.changedDuringBuild());
    },
    async include(inputs, readAt) {
      if (rules.include(inputs)) await widen(readAt);
    },
    async close() {
      isReporting = false;
      isClosed = true;
      tree.close();
      await bursts.flush();
    },
  };
}
