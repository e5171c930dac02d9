import { listOf } from '../../base/options/options.js';
import { type OptionsOf, path, port, toggle } from '../../base/options/spec.js';
import type { ProcessExit } from '../../base/processes/child.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { UsedPermission } from '../../kube/permission.js';
import { History } from '../../observe/calls/history.js';
import { logItsEnd } from '../../observe/log/connection-log.js';
import type { Inspector } from '../../observe/page/server.js';
import { openRecordFile } from '../../observe/record/file.js';
import { Recorder } from '../../observe/recorder.js';
import { describeExits } from '../../runner/operator-log.js';
import type { Active, Run } from '../feature.js';

const DEFAULT_KEPT_CALLS = 10_000;

const options = {
  /** A JSON Lines file that gets one line for each call. */
  record: path('Write every call to this file as JSON Lines'),
  inspect: toggle('Serve a live page of the calls'),
  inspectPort: port('Port of that page (a free one)'),
};

export interface Options extends OptionsOf<typeof options> {
  readonly keepCalls?: number | undefined;
  readonly dryRun?: boolean | undefined;
}

export interface ActiveRecord extends Active {
  readonly history: History;
  readonly inspectorUrl: () => string | undefined;
}

/** What the live page shows of other features. */
export interface Needs {
  /** The guards that are on, spelled as flags. */
  readonly guards: readonly string[];
  readonly permissions: () => readonly UsedPermission[];
}

export const showsPage = ({ inspect, inspectPort }: Options): boolean => inspect ?? inspectPort !== undefined;

async function openPage(
  pagePort: number,
  all: readonly Cluster[],
  run: Run,
  needs: Needs,
): Promise<Inspector> {
  const { events, logger, cleanup } = run;
  const { guards, permissions } = needs;
  const { startInspector } = await import('../../observe/page/server.js');
  const clusters = all.map(({ context, server, namespace }) => ({ context, server, namespace }));
  const setup = { clusters, guards };
  const page = cleanup.use(await startInspector({ port: pagePort, setup, permissions, logger }));
  events.on('mark', (text) => page.feed.mark(text));
  events.on('connection', (connection) => page.feed.connections.add(connection));
  return page;
}

/** Gives a sentence on whether the operator has died, for a test whose wait came to nothing. */
function followOperator({ events }: Run): () => string | undefined {
  let exits: ProcessExit[] | undefined;
  events.on('started', () => (exits ??= [])).on('died', (exit) => exits?.push(exit));
  return () => exits && describeExits(exits);
}

/** Always on: it also writes the log of calls. */
async function prepare(given: Options, run: Run, needs: Needs): Promise<ActiveRecord> {
  const { logger, cleanup } = run;
  const { inspectPort, keepCalls = DEFAULT_KEPT_CALLS, dryRun = false } = given;
  const byContext = new Map<string, Cluster>();
  const clusterOf = (context: string) => byContext.get(context)!;
  const history = cleanup.use(
    new History({
      keep: keepCalls,
      isNamed: (call, spelling) => clusterOf(call.context).names.isNamed(call, spelling),
      contexts: () => [...byContext.keys()],
      operatorState: followOperator(run),
    }),
  );
  const file =
    given.record === undefined ? undefined : cleanup.use(await openRecordFile(given.record, logger));
  run.events.on('connection', (connection) => logItsEnd(connection, logger));
  let page: Inspector | undefined;
  let recorder: Recorder | undefined;

  async function startRecorder(clusters: readonly Cluster[]): Promise<Recorder> {
    if (showsPage(given)) page = await openPage(inspectPort ?? 0, clusters, run, needs);
    for (const cluster of clusters) byContext.set(cluster.context, cluster);
    const viewer = page?.feed;
    return cleanup.use(new Recorder({ logger, history, file, viewer, dryRun, clusterOf }));
  }

  return {
    outputs: listOf(given.record),
    attach: async (cluster, clusters) => (recorder ??= await startRecorder(clusters)).layer(cluster),
    onServing: async () => file?.begin(),
    history,
    inspectorUrl: () => page?.url,
  };
}

export const record = { group: 'Calls', options, prepare };
