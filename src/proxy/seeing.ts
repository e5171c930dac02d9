import { CleanupStack } from '../cleanup.js';
import { History } from '../features/record/history.js';
import { openRecordFile } from '../features/record/record-file.js';
import { Recorder } from '../features/record/recorder.js';
import type { Inspector } from '../inspector/server.js';
import type { KubeClient } from '../kube/client.js';
import type { Layer } from '../kube/handler.js';
import type { UsedPermission } from '../kube/permission.js';
import { failureResponse } from '../listener/respond.js';
import { type Logger, silentLogger } from '../logger.js';
import type { Proxy, ProxyOptions } from './api.js';

const DEFAULT_KEPT_CALLS = 10_000;

export interface View {
  readonly clusters: readonly { context: string; server: string; namespace: string; client: KubeClient }[];
  readonly guards: readonly string[];
  permissions(): readonly UsedPermission[];
}

export interface Seeing extends Pick<Proxy, 'calls' | 'nextCall' | 'inspectorUrl' | 'close'> {
  layer(context: string): Layer;
  mark(text: string): void;
  /** Call it once nothing else can fail the start. */
  beginRecord(): Promise<void>;
}

export function isInspecting({ inspect, inspectPort }: ProxyOptions): boolean {
  return inspect ?? inspectPort !== undefined;
}

async function openPage(port: number, view: View, logger: Logger): Promise<Inspector> {
  const { startInspector } = await import('../inspector/server.js');
  const clusters = view.clusters.map(({ context, server, namespace }) => ({ context, server, namespace }));
  const setup = { clusters, guards: view.guards };
  return startInspector({ port, setup, permissions: () => view.permissions(), logger });
}

/** Joins the recorder to all that show calls: the log, the library's history, the record and the page. */
export function startSeeing(options: ProxyOptions, view: View): Promise<Seeing> {
  const { logger = silentLogger, record, keepCalls = DEFAULT_KEPT_CALLS, dryRun = false } = options;
  const clients = new Map(view.clusters.map(({ context, client }) => [context, client]));

  return CleanupStack.guard(async (cleanup) => {
    const history = cleanup.use(new History(keepCalls));
    const page = isInspecting(options)
      ? cleanup.use(await openPage(options.inspectPort ?? 0, view, logger))
      : undefined;
    const file = record === undefined ? undefined : cleanup.use(await openRecordFile(record, logger));
    const recorder = cleanup.use(
      new Recorder({
        logger,
        history,
        file,
        viewer: page?.feed,
        dryRun,
        failureResponse,
        clientOf: (context) => clients.get(context)!,
      }),
    );
    return {
      layer: (context) => recorder.layer(context),
      mark: (text) => page?.feed.mark(text),
      beginRecord: async () => file?.begin(),
      calls: (match) => history.calls(match),
      nextCall: (match, waitOptions) => history.next(match, waitOptions),
      inspectorUrl: page?.url,
      close: () => cleanup.close(),
    };
  });
}
