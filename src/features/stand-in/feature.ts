import { invalidOption } from '../../base/errors.js';
import { kebabCase } from '../../base/options/spec.js';
import type { Cluster } from '../../cluster/cluster.js';
import { parseNamed } from '../../cluster/names.js';
import type { OwnDeployment } from '../../project/own-deployment.js';
import type { Run } from '../feature.js';
import type { ActiveStandIn, Needs } from './active.js';
import { options, type WorkloadOptions } from './options.js';
import type { StandInSettings } from './stand-in.js';

export interface Options extends WorkloadOptions {
  readonly readOnly?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
  readonly namespace?: string | undefined;
  readonly secure?: boolean | undefined;
}

function settingsOf(given: Options, own: OwnDeployment | undefined): StandInSettings | undefined {
  const { deployment, container, lease, scaleDown = false, besideDeployed = false, readOnly, dryRun } = given;
  const common = {
    lease: lease === undefined ? undefined : parseNamed('--lease', lease),
    scaleDown,
    besideDeployed,
    hasOwnNamespace: Boolean(given.namespace),
    besideFlag: readOnly ? '--read-only' : dryRun ? '--dry-run' : undefined,
  };
  if (deployment !== undefined)
    return { ...common, deployment: parseNamed('--deployment', deployment), container, isImplied: false };
  const needy = (['container', 'lease', 'scaleDown'] as const).find((name) => given[name]);
  if (needy) throw invalidOption(`--${kebabCase(needy)} needs --deployment`, 'Add that, or leave it out.');
  return own && { ...common, deployment: own, container: own.container, isImplied: true };
}

async function prepare(given: Options, run: Run, needs: Needs): Promise<ActiveStandIn | undefined> {
  const settings = settingsOf(given, run.isSandbox ? needs.ownDeployment : undefined);
  if (!settings && !given.inPod) return undefined;
  // A plain `serve` can still take the Deployment's place, for a client that needs none of its files.
  if (given.secure === false && (given.inPod || (run.child !== 'none' && !settings?.isImplied))) {
    const hint = run.child === 'none' ? 'Add --write-env FILE or --secure.' : 'Leave out --no-secure.';
    throw invalidOption("a pod's in-cluster configuration needs HTTPS and a token", hint);
  }
  return (await import('./active.js')).activate(settings, run, { ...needs, isInPod: given.inPod ?? false });
}

/** Call it before anything is written. It refuses a real cluster on which one of the project's operators is at work. */
export async function checkDeployedCopies(
  cluster: Cluster,
  ownDeployments: readonly OwnDeployment[],
  { besideDeployed, readOnly, dryRun }: Options,
  { isSandbox }: Run,
): Promise<void> {
  if (isSandbox || ownDeployments.length === 0 || besideDeployed || readOnly || dryRun) return;
  const { refuseDeployedCopy } = await import('./deployed-copy.js');
  await Promise.all(ownDeployments.map((own) => refuseDeployedCopy(cluster, own)));
}

export const standIn = { group: 'In place of a pod', options, prepare };
