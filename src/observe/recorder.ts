import { type Logger, printable } from '../base/logger.js';
import type { Cluster } from '../cluster/cluster.js';
import { type Call, type CallKind, objectKey, type WatchFailure } from '../kube/call.js';
import type { WriteDiff } from '../kube/change.js';
import { type Body, chain, type Layer } from '../kube/handler.js';
import { logCall, logsEveryCall, logWatchFailure } from './call-log.js';
import type { History } from './calls/history.js';
import { Changes } from './changes.js';
import { jsonForDryRuns } from './dry-run-answers.js';
import { failureText } from './failure.js';
import { learnNames } from './learn-names.js';
import {
  type Exchange,
  isFailure,
  isFeatureProbe,
  kindOf,
  type Observation,
  observe,
  readsObjects,
  writesObject,
} from './observation.js';
import type { RecordFile } from './record-file.js';
import { ServerNotes, warningsIn } from './server-notes.js';
import { Summary } from './summary.js';
import { tap } from './tap.js';
import { type Warn, Warnings } from './warnings.js';
import { onWatchError } from './watch-failure.js';

/** How long closing waits for calls that were just cut, and then for objects that are being read back. */
const SETTLE_MS = 1000;

/** Follows everything as it happens. Having one makes every write get compared. */
export interface Viewer {
  addCall(call: Call, kind: CallKind, diff: Promise<WriteDiff> | undefined): void;
  /** Gives the function to call when the watch has ended. */
  openWatch(call: Call): () => void;
  failWatch(call: Call, failure: WatchFailure): void;
  /** `object` is the `objectKey` of the one concerned, or empty. Gives the way to say that the trouble is past. */
  addWarning(text: string, object: string): () => void;
}

export interface RecorderParts {
  readonly logger: Logger;
  readonly history: History;
  readonly file: RecordFile | undefined;
  readonly viewer: Viewer | undefined;
  /** A guard keeps every write from being stored. */
  readonly dryRun: boolean;
  readonly clusterOf: (context: string) => Cluster;
}

async function briefly(work: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([work, new Promise((resolve) => (timer = setTimeout(resolve, SETTLE_MS)))]);
  clearTimeout(timer);
}

/** Redacts each call once and hands it to the log, the warnings, the history, the record and the page. */
export class Recorder {
  readonly #parts: RecorderParts;
  readonly #summary = new Summary();
  readonly #changes: Changes;
  readonly #warnings: Warnings;
  readonly #notes: ServerNotes;
  #lastId = 0;
  #underWay = 0;
  #onIdle: (() => void) | undefined;
  #closed = false;

  constructor(parts: RecorderParts) {
    this.#parts = parts;
    this.#changes = new Changes((context) => parts.clusterOf(context).client);
    const warn: Warn = (text, about) => {
      parts.logger.warn(printable(text));
      const markAsPast = parts.viewer?.addWarning(text, about ? objectKey(about.call) : '');
      return (ending) => {
        if (ending) parts.logger.info(printable(ending));
        markAsPast?.();
      };
    };
    this.#warnings = new Warnings(warn);
    this.#notes = new ServerNotes(warn, (context) => parts.clusterOf(context).names);
  }

  layer({ context, names }: Cluster): Layer {
    const tapping = tap(context, {
      started: () => this.#underWay++,
      finished: (exchange) => {
        if (--this.#underWay === 0) this.#onIdle?.();
        if (!this.#closed) this.#take(exchange);
      },
    });
    const { history, viewer, dryRun } = this.#parts;
    const learning = learnNames(names, () => history.isListening);
    return (next) => chain([tapping, learning, viewer && jsonForDryRuns(dryRun)], next);
  }

  /** Prints the summary. */
  async close(): Promise<void> {
    if (this.#underWay > 0) await briefly(new Promise<void>((resolve) => (this.#onIdle = resolve)));
    await briefly(Promise.all([this.#warnings.settled(), this.#notes.settled()]));
    this.#closed = true;
    await this.#changes.close();
    await this.#warnings.settled();
    this.#warnings.close();
    this.#summary.print(this.#parts.logger);
  }

  #take(exchange: Exchange): void {
    const { logger, history, file, viewer, dryRun } = this.#parts;
    const { request, response } = exchange;
    const id = ++this.#lastId;
    const failed = isFailure(response?.status ?? 0);
    this.#summary.count(request.info, failed);
    const isWatch = request.info.verb === 'watch';
    const wantsAll = file || viewer || history.isListening || logsEveryCall(logger) || this.#notes.isWaiting;
    const isPlainRead =
      !failed && !isWatch && kindOf(request) !== 'write' && warningsIn(exchange).length === 0;
    if (isPlainRead && !wantsAll) return;

    const seen = observe(exchange, id, dryRun);
    const { call, info, kind } = seen;
    const changesObject = !failed && call.name && writesObject(info);
    const diff = viewer && changesObject ? this.#changes.track(seen, exchange, 'exact') : undefined;
    logCall(logger, seen, this.#notes.explainsMissingKind(seen) || isFeatureProbe(exchange));
    file?.add(call);
    viewer?.addCall(call, kind, diff);
    if (viewer && !failed && readsObjects(info)) this.#changes.overhear(seen, exchange);
    if (isWatch && response && !failed) this.#followWatch(seen, response.tunnel ?? response.body);
    this.#notes.addWarnings(seen, exchange);
    this.#warnings.add(seen, (effort) => diff ?? this.#changes.track(seen, exchange, effort));
    history.add(call);
  }

  #followWatch(seen: Observation, stream: Body): void {
    const { logger, viewer } = this.#parts;
    const { call, info } = seen;
    if (viewer && !Buffer.isBuffer(stream) && !stream.destroyed) stream.once('close', viewer.openWatch(call));
    onWatchError(stream, (status) => {
      const failure = { status: status.code, error: failureText(info, call.path, status.code, status) };
      logWatchFailure(logger, seen, failure);
      viewer?.failWatch(call, failure);
    });
  }
}
