import type { Cluster } from '../../cluster/cluster.js';
import type { Hooks, Run } from '../feature.js';
import { type InterceptOptions, options } from './options.js';

export interface Options extends InterceptOptions {
  readonly deployment?: string | undefined;
  readonly container?: string | undefined;
  readonly scaleDown?: boolean | undefined;
  readonly webhooks?: string | undefined;
  readonly webhookPort?: number | undefined;
  /** The programs of a project that has several. */
  readonly operators?: Readonly<Record<string, Pick<Options, 'deployment'>>> | undefined;
}

export interface ActiveIntercept extends Hooks {
  attach(cluster: Cluster): Promise<void>;
}

const hasDeployment = ({ deployment, operators = {} }: Options) =>
  [deployment, ...Object.values(operators).map((each) => each.deployment)].some(Boolean);

/** What is intercepted. Our own sandbox calls this machine without a relay. */
export function interceptedBy(given: Options, { isSandbox }: Run): 'deployment' | 'webhooks' | undefined {
  if (!given.intercept || isSandbox) return undefined;
  return hasDeployment(given) ? 'deployment' : 'webhooks';
}

/** For one child's Deployment. Webhooks without one are the whole proxy's, and go with its manifests. */
async function prepare(given: Options, run: Run): Promise<ActiveIntercept | undefined> {
  const { deployment } = given;
  if (!deployment || run.isSandbox) return undefined;
  // Also without --intercept, to repair what a run that was killed has left.
  return (await import('./deployment.js')).activate({ ...given, deployment }, run);
}

export const intercept = { group: 'In place of a pod', options, prepare };
