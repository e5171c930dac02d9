import { type Logger, printable } from '../base/logger.js';
import { waitAtMost } from '../base/waiting.js';
import type { Cluster } from '../cluster/cluster.js';
import { openStreamOf } from '../kube/body.js';
import { type Call, type CallKind, objectKey, type WatchFailure } from '../kube/call.js';
import type { WriteDiff } from '../kube/change.js';
import { codecOf, overhearWatch } from '../kube/codec/watch.js';
import { type ApiRequest, type ApiResponse, chain, type Layer } from '../kube/handler.js';
import type { History } from './calls/history.js';
import { learnNames } from './calls/learn-names.js';
import {
  type Exchange,
  isFailure,
  isFeatureProbe,
  kindOf,
  type Observation,
  observe,
  writesObject,
} from './calls/observation.js';
import { tap } from './calls/tap.js';
import { Changes } from './diffs/changes.js';
import { jsonForDryRuns } from './diffs/dry-run-answers.js';
import { failureText, parseStatus } from './hiding/failure.js';
import { CallLog } from './log/call-log.js';
import { ServerNotes, warningsIn } from './log/server-notes.js';
import { Summary } from './log/summary.js';
import { type Warn, Warnings } from './log/warnings.js';
import type { RecordFile } from './record/file.js';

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

/** Redacts each call once and hands it to the log, the warnings, the history, the record and the page. */
export class Recorder {
  readonly #parts: RecorderParts;
  readonly #summary = new Summary();
  readonly #log: CallLog;
  readonly #changes: Changes;
  readonly #warnings: Warnings;
  readonly #notes: ServerNotes;
  #lastId = 0;
  #underWay = 0;
  #onIdle: (() => void) | undefined;
  #closed = false;

  constructor(parts: RecorderParts) {
    this.#parts = parts;
    this.#log = new CallLog(parts.logger);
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
    const { history, viewer, dryRun } = this.#parts;
    const tapping = tap(context, {
      started: () => this.#underWay++,
      lookFirst: viewer && ((request) => this.#changes.lookFirst(context, request)),
      finished: (exchange) => {
        if (--this.#underWay === 0) this.#onIdle?.();
        if (!this.#closed) this.#take(exchange);
      },
    });
    const learning = learnNames(names, () => history.isListening);
    return (next) => chain([tapping, learning, viewer && jsonForDryRuns(dryRun)], next);
  }

  /** Prints the summary. */
  async close(): Promise<void> {
    if (this.#underWay > 0)
      await waitAtMost(SETTLE_MS, new Promise<void>((resolve) => (this.#onIdle = resolve)));
    await waitAtMost(SETTLE_MS, Promise.all([this.#warnings.settled(), this.#notes.settled()]));
    this.#closed = true;
    await this.#changes.close();
    await this.#warnings.settled();
    this.#warnings.close();
    this.#summary.print(this.#parts.logger);
  }

  #take(exchange: Exchange): void {
    const { history, file, viewer, dryRun } = this.#parts;
    const { request, response } = exchange;
    const id = ++this.#lastId;
    const failed = isFailure(response?.status ?? 0);
    this.#summary.count(request.info, failed);
    const isWatch = request.info.verb === 'watch';
    const wantsAll =
      file || viewer || history.isListening || this.#log.wantsEveryCall || this.#notes.isWaiting;
    const isPlainRead =
      !failed && !isWatch && kindOf(request) !== 'write' && warningsIn(exchange).length === 0;
    if (isPlainRead && !wantsAll) return;

    const seen = observe(exchange, id, dryRun);
    const { call, info, kind } = seen;
    const changesObject = !failed && call.name && writesObject(info);
    const diff = viewer && changesObject ? this.#changes.track(call, exchange, 'exact') : undefined;
    this.#log.add(seen, this.#notes.explainsMissingKind(seen) || isFeatureProbe(exchange));
    file?.add(call);
    viewer?.addCall(call, kind, diff);
    if (isWatch && response && !failed) this.#followWatch(seen, request, response);
    this.#notes.addWarnings(seen, exchange);
    this.#warnings.add(seen, (effort) => diff ?? this.#changes.track(call, exchange, effort));
    history.add(call);
  }

  #followWatch(seen: Observation, request: ApiRequest, response: ApiResponse): void {
    const { viewer } = this.#parts;
    const { call } = seen;
    if (viewer) openStreamOf(response)?.once('close', viewer.openWatch(call));
    const headers = ['Content-Type', codecOf(response.headers).mediaType];
    overhearWatch(response, ({ type, object }) => {
      const status = type === 'ERROR' && parseStatus({ headers }, object);
      if (!status) return;
      const failure = { status: status.code, error: failureText(request, call.path, status.code, status) };
      this.#log.addWatchFailure(seen, failure);
      viewer?.failWatch(call, failure);
    });
  }
}
