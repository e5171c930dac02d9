import { isDeepStrictEqual } from 'node:util';
import type { Call, CallKind, WatchFailure } from '../../kube/call.js';
import type { WriteDiff } from '../../kube/change.js';
import type { UsedPermission } from '../../kube/permission.js';
import { Connections } from './connections.js';
import type { ConnectionList, Setup, Update } from './protocol.js';
import { Timeline } from './timeline.js';
import { currentSecond, Traffic } from './traffic.js';

/** Gives what has happened since it was last called, if anything has, and a `position` to go on from. */
export type Reader = (isLastTime: boolean) => { update: Update; position: string } | undefined;

/** How far one page has read. */
interface Position {
  readonly serial: number;
  readonly second: number;
  readonly watchChanges: number;
  readonly permissions?: readonly UsedPermission[] | undefined;
  readonly connections?: ConnectionList | undefined;
}

function parsePosition(text: string): Position | undefined {
  const [serial = 0, second = 0, watchChanges = 0] = text.split('-').map(Number);
  return /^\d+-\d+-\d+$/.test(text) ? { serial, second, watchChanges } : undefined;
}

/** Keeps what the page shows. Adding never waits for a page: each page reads at its own pace. */
export class Feed {
  readonly connections = new Connections();
  readonly #setup: Setup;
  readonly #permissions: () => readonly UsedPermission[];
  readonly #timeline = new Timeline();
  readonly #traffic = new Traffic();
  readonly #watches = new Set<Call>();
  #watchChanges = 0;
  #serial = 0;
  #callCount = 0;

  constructor(setup: Setup, permissions: () => readonly UsedPermission[]) {
    this.#setup = setup;
    this.#permissions = permissions;
  }

  addCall(call: Call, kind: CallKind, awaited: Promise<WriteDiff> | undefined): void {
    this.#callCount++;
    this.#traffic.count(call, currentSecond());
    this.#timeline.add({ type: 'call', serial: ++this.#serial, call, kind, hasDiff: awaited !== undefined });
    void awaited?.then((diff) =>
      this.#timeline.add({ type: 'diff', serial: ++this.#serial, callId: call.id, diff }),
    );
  }

  openWatch(call: Call): () => void {
    this.#watches.add(call);
    this.#watchChanges++;
    return () => {
      this.#watches.delete(call);
      this.#watchChanges++;
    };
  }

  failWatch(watch: Call, failure: WatchFailure): void {
    const call = { ...watch, ...failure };
    this.#timeline.add({ type: 'call', serial: ++this.#serial, call, kind: 'read', hasDiff: false });
  }

  addWarning(text: string, object: string): () => void {
    const id = ++this.#serial;
    const warning = { type: 'warning', id, time: new Date().toISOString(), text, object } as const;
    this.#timeline.add({ ...warning, serial: id });
    return () =>
      this.#timeline.add({ ...warning, serial: ++this.#serial, pastSince: new Date().toISOString() });
  }

  mark(text: string): void {
    this.#timeline.add({ type: 'mark', serial: ++this.#serial, time: new Date().toISOString(), text });
  }

  newReader(position = ''): Reader {
    let sent = parsePosition(position);
    return (isLastTime) => {
      const second = currentSecond();
      const hasEntries = this.#serial !== sent?.serial;
      const hasOtherWatches = this.#watchChanges !== sent?.watchChanges;
      const isDue = isLastTime || second !== sent?.second;
      if (!hasEntries && !hasOtherWatches && !isDue) return undefined;
      // Working them out takes a while, so once a second will do.
      const permissions = sent && !isDue ? sent.permissions : this.#permissions();
      const connections = sent && !isDue ? sent.connections : this.connections.list();
      const update: Update = {
        setup: sent ? undefined : this.#setup,
        entries: hasEntries ? this.#timeline.after(sent?.serial ?? 0) : [],
        callCount: this.#callCount,
        traffic: isDue ? this.#traffic.before(second) : undefined,
        watches: hasOtherWatches ? [...this.#watches] : undefined,
        permissions: isDeepStrictEqual(permissions, sent?.permissions) ? undefined : permissions,
        connections: isDeepStrictEqual(connections, sent?.connections) ? undefined : connections,
      };
      sent = { serial: this.#serial, second, watchChanges: this.#watchChanges, permissions, connections };
      return { update, position: [this.#serial, second, this.#watchChanges].join('-') };
    };
  }
}
