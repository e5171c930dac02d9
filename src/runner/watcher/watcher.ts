import { basename } from 'node:path';
import { explain } from '../../base/errors.js';
import { inTurns, statsOf } from '../../base/files/walk.js';
import { type Logger, onceEach } from '../../base/logger.js';
import { waitAtMost } from '../../base/waiting.js';
import { Bursts } from './bursts.js';
import { Contents } from './contents.js';
import { IgnoreRules, type Inputs, type WatchScope } from './ignore-rules.js';
import { DEFAULT_DEBOUNCE_MS } from './options.js';
import { POLL_MS, polledTree, watchedTree } from './trees.js';

/** Enough for an editor to end the few calls that make up one save. */
const ONE_SAVE_MS = 15;
/** How long a start waits for the files to be read. A large project's rest is read slowly, beside the first build. */
const READING_MS = 100;
/** File times come from a clock that lags by a tick. */
const CLOCK_TICK_MS = 10;

export interface WatcherOptions extends WatchScope {
  readonly poll: boolean;
  /** Without it, a single save is reported at once. */
  readonly debounceMs?: number | undefined;
  readonly logger: Logger;
  /** Called once for each burst, with the files whose content is not what it was. */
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
  function learn(files: readonly string[], readAt: () => number, isUrgent?: () => boolean): Promise<void> {
    return inTurns(
      contents.unreadAmong(files),
      async (path) => {
        const stats = !isClosed && !rules.ignores(path, false) && statsOf(path);
        if (!stats) return;
        if (stats.ctimeMs < readAt() - CLOCK_TICK_MS) await contents.learn(path);
        else bursts.add(path);
      },
      isUrgent,
    );
  }

  async function widen(readAt: number): Promise<void> {
    await learn(await tree.scan(), () => readAt);
  }

  let startedAt = Infinity;
  const learning = learn(
    await tree.scan(),
    () => startedAt,
    () => !isReporting,
  );
  await waitAtMost(READING_MS, learning);
  await bursts.flush();
  startedAt = Date.now();
  isReporting = true;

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
