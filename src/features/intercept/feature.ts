import { invalidOption } from '../../base/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { Hooks, Run } from '../feature.js';
import { type InterceptOptions, options } from './options.js';

export interface Options extends InterceptOptions {
  readonly deployment?: string | undefined;
  readonly webhooks?: string | undefined;
}

export interface ActiveIntercept extends Hooks {
  attach(cluster: Cluster): Promise<void>;
}

async function prepare(given: Options, _run: Run): Promise<ActiveIntercept | undefined> {
  if (given.intercept && !given.deployment && !given.webhooks)
    throw invalidOption('--intercept needs --deployment or --webhooks', 'Add one, or leave it out.');
  return undefined;
}

export const intercept = { group: 'In place of a pod', options, prepare };
