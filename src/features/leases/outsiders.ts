import { isRunning, processStatus } from '../../base/processes/programs.js';
import { findSockets } from '../../base/sockets.js';
import { Turns } from '../../base/turns.js';
import type { ApiRequest, Layer } from '../../kube/handler.js';
import { isLease } from '../../kube/request-info.js';
import type { LeaseTracker } from './tracker.js';

const POLL_MS = 250;

/** The process at the other end of a connection, if it is on this machine and we may see it. */
async function processBehind(
  { remotePort, localPort }: NonNullable<ApiRequest['socket']>,
  likely: readonly number[],
): Promise<number | undefined> {
  const among = async (pids?: readonly number[]) =>
    (await findSockets(({ fromPort, toPort }) => fromPort === remotePort && toPort === localPort, pids))[0];
  return remotePort && ((await among(likely)) ?? (await among()))?.pid;
}

/** One that is paused has not gone. One that has exited has, even if its parent has yet to collect it. */
const hasGone = (pid: number) => processStatus(pid)?.isDead ?? !isRunning(pid);

/**
 * Tracks the Leases of operators that someone else has started. A breakpoint silences an operator just as
 * its end does, so only the end of its process counts. A caller whose process we cannot see is left alone.
 */
export class Outsiders {
  readonly #newTracker: () => LeaseTracker;
  readonly #release: (tracker: LeaseTracker) => Promise<void>;
  readonly #processes = new WeakMap<object, Promise<number | undefined>>();
  readonly #trackers = new Map<number, LeaseTracker>();
  readonly #releases = new Turns();
  #timer: NodeJS.Timeout | undefined;

  constructor(newTracker: () => LeaseTracker, release: (tracker: LeaseTracker) => Promise<void>) {
    this.#newTracker = newTracker;
    this.#release = release;
  }

  readonly layer: Layer = (next) => (request) => {
    const { info, socket } = request;
    if (!isLease(info) || !socket) return next(request);
    const pid = this.#processes.get(socket) ?? processBehind(socket, [process.pid, ...this.#trackers.keys()]);
    this.#processes.set(socket, pid);
    // A successor that is quicker than the timer must find the Lease free too.
    return Promise.all([pid, this.#releaseOfGone()]).then(([caller]) =>
      caller === undefined || caller === process.pid
        ? next(request)
        : this.#trackerOf(caller).layer(next)(request),
    );
  };

  /** An operator that still runs keeps its Leases. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#releaseOfGone();
  }

  #trackerOf(pid: number): LeaseTracker {
    this.#timer ??= setInterval(() => void this.#releaseOfGone(), POLL_MS).unref();
    const tracker = this.#trackers.get(pid) ?? this.#newTracker();
    this.#trackers.set(pid, tracker);
    return tracker;
  }

  #releaseOfGone(): Promise<unknown> {
    for (const [pid, tracker] of this.#trackers) {
      if (!hasGone(pid)) continue;
      this.#trackers.delete(pid);
      void this.#releases.take(() => this.#release(tracker));
    }
    return this.#releases.over;
  }
}
