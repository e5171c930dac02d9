import { CleanupStack } from '../base/cleanup.js';
import { ignore } from '../base/ignore.js';
import { isMapping } from '../base/mapping.js';
import { poll } from '../base/waiting.js';
import { OutputTail } from '../runner/operator-log.js';
import type { OpenSandbox } from '../sandbox/open.js';
import { withReset } from '../sandbox/reset/reset.js';
import { launch, type LaunchRequest } from '../session/launch.js';
import { Activity } from './activity.js';
import { openDesk, type Desk } from './desk.js';
import type { Failure } from './run.js';
import { LEADER_ANNOTATION } from './state/bookkeeping.js';
import { Stored } from './state/life.js';
import { type Lock, World } from './state/world.js';
import { type Calls, Tap } from './tap.js';

/** Quiet that ends the operator's first start, whose work is part of every run, and each later one. */
const [FIRST_QUIET_MS, QUIET_MS] = [800, 100];
const START_LIMIT_MS = 15_000;
/** For the watches that its first start had. It may open some only when it needs them. */
const WATCHES_LIMIT_MS = 5000;
const PORT_TAKEN = /address (?:is )?already in use|EADDRINUSE|AddrInUse|BindException/i;

export type Operator = Pick<LaunchRequest, 'members' | 'options' | 'workedOut' | 'hooks' | 'echoesOutput'>;

/** A sandbox with the operator on it. It takes one run at a time. */
export interface Lane {
  readonly world: World;
  readonly desk: Desk;
  /** The cluster's network is on, and has given the operator a network namespace. */
  readonly hasOwnNetwork: boolean;
  /** Whether the operator has said, since this run began, that a port of its own is taken. */
  readonly hasMetTakenPort: () => boolean;
  /** Its first start is over, and what the clusters hold now is where every run begins. */
  readonly prepare: () => Promise<void>;
  /** Resets the clusters, and starts the operator afresh. */
  readonly begin: (calls: Calls, signal: AbortSignal) => Promise<void>;
  readonly crash: () => Promise<void>;
  readonly isRestarting: boolean;
  /** If the operator has ended by itself since this run began. */
  readonly death: () => Failure | undefined;
  /** Stops the operator, and resets the clusters. */
  readonly clear: () => Promise<void>;
  readonly close: () => Promise<void>;
}

/** Keeps only what the operator prints during the present run. */
class RunsOutput extends OutputTail {
  ofRun = new OutputTail();

  override add(text: string): void {
    this.ofRun.add(text);
  }
}

/** Spares the next operator the wait for a dead leader. The proxy does the same for Leases. */
async function release({ client, path }: Lock): Promise<void> {
  const held = (await client.find(path, Stored))?.metadata.annotations?.[LEADER_ANNOTATION];
  const record: unknown = held && JSON.parse(held);
  if (!isMapping(record)) return;
  const annotations = {
    [LEADER_ANNOTATION]: JSON.stringify({ ...record, holderIdentity: '', leaseDurationSeconds: 1 }),
  };
  await client.send('PATCH', path, {
    contentType: 'application/merge-patch+json',
    body: { metadata: { annotations } },
  });
}

/** Resolves when the operator's first start is over, also if it has died. The sandbox stays open afterwards. */
export function openLane(sandbox: OpenSandbox, request: Operator, signal: AbortSignal): Promise<Lane> {
  return CleanupStack.guard(async (cleanup) => {
    const controls = await withReset(sandbox);
    const world = cleanup.use(new World());
    const tap = new Tap(world);
    const output = new RunsOutput();
    const { operator, proxy } = await launch({
      ...request,
      options: { ...request.options, signal },
      hooks: { ...request.hooks, sharedSandbox: sandbox.kubeconfigPath, trialLayer: tap.layer },
      output,
      restartsAlways: true,
      awaitsGoodBuild: false,
    });
    cleanup.defer(() => operator.kill());
    const clusters = (await proxy.open()).attached.map(({ cluster }) => cluster);
    let restart: Promise<void> | undefined;
    const desk = cleanup.use(
      await openDesk({ clusters, sandbox, run: proxy.seat.run, untilOperatorIsUp: async () => restart }),
    );
    await Promise.all(
      clusters.map(({ context }) => world.follow(context, sandbox.planes.get(context)!.client)),
    );

    let earlierExits = 0;
    let usualWatches: readonly string[] | undefined;
    let startFailure: unknown;
    const hasDied = () => operator.exits.length > earlierExits;
    const releaseLocks = () => Promise.all(world.locks.map((lock) => release(lock).catch(ignore)));

    async function untilAtWork(waiting: AbortSignal): Promise<void> {
      const { calls } = tap;
      // It takes seconds to be sure that an operator only polls, and once is enough.
      if (usualWatches?.length === 0) {
        await poll(() => hasDied() || calls.hasListed, {
          pauseMs: 10,
          timeoutMs: START_LIMIT_MS,
          signal: waiting,
        });
        return;
      }
      await operator.ready({ signal: waiting }).catch((error: unknown) => {
        if (!hasDied()) throw error;
      });
      const isThere = () => hasDied() || (usualWatches ?? []).every((key) => calls.watched.has(key));
      await poll(isThere, { pauseMs: 10, timeoutMs: WATCHES_LIMIT_MS, signal: waiting });
    }

    async function untilStarted(quietMs: number, waiting: AbortSignal): Promise<void> {
      await untilAtWork(waiting);
      const sources = { world, calls: tap.calls, ignored: [], findsHeartbeats: true, signal: waiting };
      const activity = new Activity({ ...sources, isRestarting: () => false, isOver: hasDied });
      await activity.untilQuiet(
        (quiet) => quiet >= quietMs,
        () => START_LIMIT_MS,
      );
    }

    async function stop(): Promise<void> {
      tap.calls.isDeaf = true;
      await restart;
      await operator.stop();
    }

    const clear = () => stop().then(() => controls.reset());

    async function crash(): Promise<void> {
      const { calls } = tap;
      calls.isDeaf = true;
      await releaseLocks();
      calls.watched.clear();
      calls.hasListed = false;
      await operator.crash();
      calls.isDeaf = false;
      calls.forgetRepetitions();
      await untilAtWork(signal);
    }

    await untilStarted(FIRST_QUIET_MS, signal);
    return {
      world,
      desk,
      hasOwnNetwork: proxy.shared.networking?.hasNamespace() === true,
      clear,
      close: () => cleanup.close(),
      hasMetTakenPort: () => PORT_TAKEN.test(output.ofRun.text),
      get isRestarting() {
        return !!restart;
      },
      death() {
        if (startFailure) throw startFailure;
        if (!hasDied()) return undefined;
        const { code, signal: name } = operator.exits[earlierExits]!;
        return {
          type: 'died',
          what: name ? `was ended by ${name}` : `exited with status ${code}`,
          output: output.ofRun.text,
        };
      },
      async prepare() {
        usualWatches = [...tap.calls.watched];
        await stop();
        await releaseLocks();
        await controls.snapshot();
      },
      async begin(calls, waiting) {
        await clear();
        [tap.calls, startFailure, world.step] = [calls, undefined, 0];
        earlierExits = operator.exits.length;
        output.ofRun = new OutputTail();
        await operator.start();
        await untilStarted(QUIET_MS, waiting);
        world.begin(calls.atStart);
      },
      crash: () =>
        (restart = crash()
          .catch((error: unknown) => void (startFailure = error))
          .finally(() => (restart = undefined))),
    };
  });
}
