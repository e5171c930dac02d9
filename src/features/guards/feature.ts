import { invalidOption } from '../../base/errors.js';
import { listOf } from '../../base/options/options.js';
import type { RemoteAccess } from '../../cluster/access.js';
import type { Guard } from '../../cluster/cluster.js';
import type { ChoiceOptions } from '../../cluster/kubeconfig/options.js';
import { NAMESPACE } from '../../cluster/names.js';
import type { KubeClient } from '../../kube/client.js';
import { chain } from '../../kube/handler.js';
import { isWrite, parseRequestInfo } from '../../kube/request-info.js';
import type { Active, Run } from '../feature.js';
import { expectationFor, holdToCluster } from './cluster-uid.js';
import { dryRun } from './dry-run.js';
import { fence, whyFenced } from './fence.js';
import { type GuardOptions, options } from './options.js';
import { DryRunReport, warnOutsideNamespace } from './reports.js';

/** @internal */
export { expectationFor, identifyCluster, readClusterUid, verifyUid } from './cluster-uid.js';
export { type GuardOptions, type Pin, Pins } from './options.js';

type Options = GuardOptions & ChoiceOptions;

export function checkGuardOptions({ writeNamespace }: GuardOptions): void {
  const wrong = listOf(writeNamespace).find((name) => !NAMESPACE.test(name));
  if (wrong === undefined) return;
  throw invalidOption(
    `--write-namespace ${JSON.stringify(wrong)} is not the name of a namespace`,
    'Give one name, in lower case, and repeat the flag for more.',
  );
}

const hasPins = ({ sandbox, pins = {} }: Options) => !sandbox && Object.keys(pins).length > 0;

/** The guards that are on, spelled as flags. */
export function guardFlags(given: Options): string[] {
  return [
    given.readOnly && '--read-only',
    given.dryRun && '--dry-run',
    ...listOf(given.writeNamespace).map((namespace) => `--write-namespace ${namespace}`),
    given.expectUid ? `--expect-uid ${given.expectUid}` : hasPins(given) && 'pinned UIDs',
  ].filter((flag) => typeof flag === 'string');
}

function writeGuard(given: Options, client: KubeClient): Guard | undefined {
  if (!given.readOnly && !given.dryRun && listOf(given.writeNamespace).length === 0) return undefined;
  const layers = [fence(given), given.dryRun ? dryRun(client) : undefined];
  return {
    layer: (next) => chain(layers, next),
    whyBlocked(method, target) {
      const info = parseRequestInfo(method, target);
      return (
        whyFenced({ method, info }, given) ??
        (given.dryRun && isWrite(info) ? '--dry-run stores nothing' : undefined)
      );
    },
  };
}

/** @internal */
export interface ActiveGuards extends Active {
  /** Limits all calls to a cluster, before any feature gets to use it. */
  guard(access: RemoteAccess): Promise<Guard | undefined>;
}

async function prepare(given: Options, { logger, cleanup }: Run): Promise<ActiveGuards | undefined> {
  checkGuardOptions(given);
  const { namespace } = given;
  const flags = guardFlags(given);
  if (flags.length === 0 && !namespace) return undefined;
  if (flags.length > 0) logger.info(`guards: ${flags.join(', ')}`);

  return {
    async guard(access) {
      const expectation = expectationFor(access.remote, given);
      if (expectation) await holdToCluster(access, expectation, logger);
      else if (hasPins(given)) {
        const { context } = access.remote;
        logger.warn(`${context} has no pin, unlike other clusters here. \`kdevproxy pin\` adds one.`);
      }
      return writeGuard(given, access.unguardedClient);
    },
    async attach({ context, client }) {
      const isOnlyDefault = namespace && listOf(given.writeNamespace).length === 0;
      const changes = given.dryRun ? new DryRunReport() : undefined;
      cleanup.defer(() => changes?.print(context, logger));
      const layers = [
        changes?.layer,
        writeGuard(given, client)?.layer,
        isOnlyDefault ? warnOutsideNamespace(namespace, logger) : undefined,
      ];
      return (next) => chain(layers, next);
    },
  };
}

/** @internal */
export const guards = { group: 'Guards', options, prepare };
