import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { watch } from 'chokidar';
import { explain } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import { Contents } from './contents.js';
import { watchDirectly } from './direct.js';
import { IgnoreRules, type WatchScope } from './ignore-rules.js';

/** A file that is written all the time must not hold back every other save for ever. */
const MAX_BURST_MS = 10_000;
const POLL_MS = 200;
/** How long the system may take to tell of a write, and chokidar to look into a new folder. */
const NOTICE_MS = 60;

export interface WatcherOptions extends WatchScope {
  readonly poll: boolean;
  readonly debounceMs: number;
  readonly logger: Logger;
  /** Called once for each burst, with the files whose content is not what it was. */
  readonly onChange: (paths: readonly string[]) => void;
}

export interface Watcher {
  /** Reports nothing until `release`, because a build may leave files half written meanwhile. */
  hold(): void;
  /** Reports what is different now. With `awaitWrites`, that includes writes of this very moment. */
  release(awaitWrites: boolean): Promise<void>;
  close(): Promise<void>;
}

/** Gathers paths until none has come for `quietMs`, and hands them over one burst at a time. */
class Bursts {
  readonly #paths = new Set<string>();
  #timer: NodeJS.Timeout | undefined;
  #deadline = 0;
  #handled: Promise<unknown> = Promise.resolve();
  #end: (() => void) | undefined;

  constructor(
    private readonly quietMs: number,
    private readonly handle: (paths: string[]) => Promise<void>,
  ) {}

  /** Resolves when every path added so far has been handled. */
  get handled(): Promise<unknown> {
    return this.#handled;
  }

  add(path: string): void {
    if (!this.#end) {
      const burst = new Promise<string[]>((resolve) => (this.#end = () => resolve([...this.#paths])));
      this.#handled = this.#handled.then(async () => this.handle(await burst));
      this.#deadline = performance.now() + this.quietMs + MAX_BURST_MS;
    }
    this.#paths.add(path);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(
      () => this.flush(),
      Math.max(0, Math.min(this.quietMs, this.#deadline - performance.now())),
    );
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#end?.();
    this.#end = undefined;
    this.#paths.clear();
  }
}

export async function startWatcher(options: WatcherOptions): Promise<Watcher> {
  const { roots, poll, debounceMs, logger, onChange } = options;
  const rules = new IgnoreRules(options);
  const contents = new Contents();
  let isReporting = false;
  let isHeld = false;
  const report = (changed: readonly string[]) => {
    if (isReporting && changed.length > 0) onChange(changed);
  };
  // Polling sees a burst in instalments, which a shorter quiet time would take for several bursts.
  const bursts = new Bursts(debounceMs + (poll ? POLL_MS : 0), async (paths) => {
    if (isHeld) await contents.noteDuringBuild(paths);
    else report(await contents.changedAmong(paths));
  });

  const rootPaths = [...new Set(roots.map((root) => root.path))];
  const files = watch(rootPaths, {
    ignored: (path, stats) =>
      stats && !stats.isSymbolicLink()
        ? rules.ignores(path, stats.isDirectory())
        : rules.ignores(path, true) && rules.ignores(path, false),
    ignorePermissionErrors: true,
    // Comparing contents already makes one change of a save by rename.
    atomic: false,
    backend: poll ? 'polling' : 'auto',
    pollingInterval: POLL_MS,
    pollingBinaryInterval: POLL_MS,
  });
  function notice(path: string): void {
    if (isReporting && basename(path) === '.gitignore') rules.reload();
    if (!rules.ignores(path, false)) bursts.add(path);
  }
  const direct = poll ? undefined : watchDirectly(rootPaths, notice);
  files.on('all', (event, path) => {
    direct?.renew(path);
    if (event !== 'addDir' && event !== 'unlinkDir') notice(path);
  });
  let hasWarned = false;
  files.on('error', (error) => {
    if (!hasWarned) logger.warn(`some files are not watched: ${explain(error)}. Try --ignore or --poll.`);
    hasWarned = true;
  });

  // The first burst is the files that exist.
  await new Promise<void>((resolve) => files.once('ready', resolve));
  bursts.flush();
  await bursts.handled;
  isReporting = true;

  return {
    hold() {
      isHeld = true;
    },
    async release(awaitWrites) {
      if (awaitWrites) await sleep(NOTICE_MS + (poll ? POLL_MS : 0));
      await bursts.handled;
      isHeld = false;
      report(await contents.changedDuringBuild());
    },
    async close() {
      isReporting = false;
      await files.close();
      direct?.close();
      bursts.flush();
      await bursts.handled;
    },
  };
}
