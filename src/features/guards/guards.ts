import { KdevproxyError } from '../../errors.js';
import { chain, type Layer } from '../../kube/handler.js';
import { isWrite, parseRequestInfo } from '../../kube/request-info.js';
import type { Logger } from '../../logger.js';
import { type GuardOptions, listOf, type TargetOptions } from '../../options/options.js';
import { expectationFor, type GuardedConnection, holdToCluster } from './cluster-uid.js';
import { dryRun } from './dry-run.js';
import { fence, whyFenced } from './fence.js';
import { DryRunReport, warnOutsideNamespace } from './reports.js';

type Options = GuardOptions & TargetOptions;

/** A guard that is off is `undefined`. */
export interface ClusterGuards {
  readonly fence: Layer | undefined;
  readonly dryRun: Layer | undefined;
  /** Warns and lists. It is for the child's calls only. */
  readonly report: Layer;
  readonly whyBlocked: (method: string, target: string) => string | undefined;
  close(): void;
}

export function checkGuardOptions({ writeNamespace }: GuardOptions): void {
  const wrong = listOf(writeNamespace).find((name) => !/^[a-z\d]([-a-z\d]{0,61}[a-z\d])?$/.test(name));
  if (wrong === undefined) return;
  throw new KdevproxyError(
    'INVALID_OPTION',
    `--write-namespace ${JSON.stringify(wrong)} is not the name of a namespace`,
    {
      hint: 'Give one name, in lower case, and repeat the flag for more.',
    },
  );
}

/** The guards that are on, spelled as flags. */
export function activeGuards({
  readOnly,
  dryRun: isDryRun,
  writeNamespace,
  expectUid,
  pins = {},
  sandbox,
}: Options): string[] {
  return [
    readOnly && '--read-only',
    isDryRun && '--dry-run',
    ...listOf(writeNamespace).map((namespace) => `--write-namespace ${namespace}`),
    expectUid ? `--expect-uid ${expectUid}` : !sandbox && Object.keys(pins).length > 0 && 'pinned UIDs',
  ].filter((flag) => typeof flag === 'string');
}

/** Fails if the cluster is not the expected one. */
export async function guardCluster(
  connection: GuardedConnection,
  options: Options & { logger: Logger },
): Promise<ClusterGuards> {
  const { logger, namespace, readOnly, pins = {} } = options;
  const { context } = connection.target;
  const expectation = expectationFor(connection.target, options);
  if (!expectation && !options.sandbox && Object.keys(pins).length > 0) {
    logger.warn(`${context} has no pin, unlike other clusters here. \`kdevproxy pin\` adds one.`);
  }
  const isFenced = readOnly || options.dryRun || listOf(options.writeNamespace).length > 0;
  const changes = options.dryRun ? new DryRunReport() : undefined;
  const warning =
    namespace && listOf(options.writeNamespace).length === 0
      ? warnOutsideNamespace(namespace, logger)
      : undefined;

  if (expectation) await holdToCluster(connection, expectation, logger);

  return {
    fence: isFenced ? fence(options) : undefined,
    dryRun: options.dryRun ? dryRun(connection.client) : undefined,
    report: (next) => chain([warning, changes?.layer], next),
    whyBlocked(method, target) {
      const info = parseRequestInfo(method, target);
      return (
        whyFenced({ method, info }, options) ??
        (options.dryRun && isWrite(info) ? '--dry-run stores nothing' : undefined)
      );
    },
    close: () => changes?.print(context, logger),
  };
}
