import { type Logger, printable } from '../../base/logger.js';
import type { Call, CallKind } from '../../kube/call.js';
import type { WriteDiff } from '../../kube/change.js';
import type { KubeClient } from '../../kube/client.js';
import type { ApiResponse, Layer } from '../../kube/handler.js';
import { logCall, logsEveryCall } from './call-log.js';
import { Changes } from './changes.js';
import type { History } from './history.js';
import { type Exchange, isFailure, kindOf, observe, writesObject } from './observation.js';
import type { RecordFile } from './record-file.js';
import { Summary } from './summary.js';
import { tap, type TapListener } from './tap.js';
import { Warnings } from './warnings.js';

/** How long closing waits for calls that were just cut, and then for objects that are being read back. */
const SETTLE_MS = 1000;

/** Follows everything as it happens. Having one makes every write get compared. */
export interface Viewer {
  addCall(call: Call, kind: CallKind, diff: Promise<WriteDiff> | undefined): void;
  /** Gives the function to call when the watch has ended. */
  openWatch(call: Call): () => void;
  /** `name` is that of the object concerned, if there is one. */
  addWarning(text: string, name: string): void;
}

export interface RecorderParts extends Pick<TapListener, 'failureResponse'> {
  readonly logger: Logger;
  readonly history: History;
  readonly file: RecordFile | undefined;
  readonly viewer: Viewer | undefined;
  /** A guard keeps every write from being stored. */
  readonly dryRun: boolean;
  /** For reading objects back. Its calls must not pass through the recorder. */
  readonly clientOf: (context: string) => KubeClient;
}

async function briefly(work: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([work, new Promise((resolve) => (timer = setTimeout(resolve, SETTLE_MS)))]);
  clearTimeout(timer);
}

function followWatch(viewer: Viewer, call: Call, { tunnel, body }: ApiResponse): void {
  const stream = tunnel ?? body;
  if (!Buffer.isBuffer(stream) && !stream.destroyed) stream.once('close', viewer.openWatch(call));
}

/** Redacts each call once and hands it to the log, the warnings, the history, the record and the page. */
export class Recorder {
  readonly #parts: RecorderParts;
  readonly #summary = new Summary();
  readonly #changes: Changes;
  readonly #warnings: Warnings;
  #lastId = 0;
  #underWay = 0;
  #onIdle: (() => void) | undefined;
  #closed = false;

  constructor(parts: RecorderParts) {
    this.#parts = parts;
    this.#changes = new Changes(parts.clientOf);
    this.#warnings = new Warnings((text, name) => {
      parts.logger.warn(printable(text));
      parts.viewer?.addWarning(text, name);
    });
  }

  layer(context: string): Layer {
    return tap(context, {
      failureResponse: this.#parts.failureResponse,
      started: () => this.#underWay++,
      finished: (exchange) => {
        if (--this.#underWay === 0) this.#onIdle?.();
        if (!this.#closed) this.#take(exchange);
      },
    });
  }

  /** Prints the summary. */
  async close(): Promise<void> {
    if (this.#underWay > 0) await briefly(new Promise<void>((resolve) => (this.#onIdle = resolve)));
    await briefly(this.#warnings.settled());
    this.#closed = true;
    await this.#changes.close();
    await this.#warnings.settled();
    this.#summary.print(this.#parts.logger);
  }

  #take(exchange: Exchange): void {
    const { logger, history, file, viewer, dryRun } = this.#parts;
    const { request, response } = exchange;
    const id = ++this.#lastId;
    const failed = isFailure(response?.status ?? 0);
    this.#summary.count(request.info, failed);
    const wantsAll = file || viewer || history.isListening || logsEveryCall(logger);
    if (!wantsAll && !failed && kindOf(request) !== 'write') return;

    const seen = observe(exchange, id, dryRun);
    const { call, info, kind } = seen;
    const track = () => this.#changes.track(seen, exchange);
    const diff = viewer && !failed && call.name && writesObject(info) ? track() : undefined;
    logCall(logger, seen);
    file?.add(call);
    viewer?.addCall(call, kind, diff);
    if (viewer && response && !failed && call.verb === 'watch') followWatch(viewer, call, response);
    this.#warnings.add(seen, () => diff ?? track());
    history.add(call);
  }
}
