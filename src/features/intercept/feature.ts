import { invalidOption } from '../../base/errors.js';
import type { OneOrMany } from '../../base/options/options.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { Hooks, Run } from '../feature.js';
import { type InterceptOptions, options } from './options.js';

export interface Options extends InterceptOptions {
  readonly namespace?: string | undefined;
  readonly writeNamespace?: OneOrMany | undefined;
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

/** What the whole proxy intercepts: the calls to a Deployment, or else webhooks that it has to register. @internal */
export async function whatIsIntercepted(given: Options, run: Run) {
  if (given.intercept && run.isSandbox)
    run.logger.info('--intercept starts no relay here: the sandbox calls your webhooks directly');
  if (!given.intercept || run.isSandbox) return undefined;
  if (hasDeployment(given)) return 'deployment';
  if (!given.webhooks)
    throw invalidOption('--intercept needs --deployment or --webhooks', 'Add one, or leave it out.');
  return new (await import('./webhooks.js')).RemoteWebhooks(given, run);
}

/** For one child's Deployment. */
async function prepare(given: Options, run: Run): Promise<ActiveIntercept | undefined> {
  const { deployment } = given;
  if (!deployment || run.isSandbox) return undefined;
  // Also without --intercept, to repair what a run that was killed has left.
  return (await import('./deployment.js')).activate({ ...given, deployment }, run);
}

export const intercept = { group: 'In place of a pod', options, prepare };
