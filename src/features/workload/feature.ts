import { KdevproxyError } from '../../base/errors.js';
import type { Active } from '../feature.js';
import { options, type WorkloadOptions } from './options.js';

async function prepare({ deployment, inPod }: WorkloadOptions): Promise<Active | undefined> {
  if (deployment === undefined && !inPod) return undefined;
  throw new KdevproxyError('INVALID_OPTION', '--deployment and --in-pod are not available yet');
}

export const workload = { group: 'In place of a pod', options, prepare };
