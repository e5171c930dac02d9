import { randomBytes } from 'node:crypto';
import { runCommand } from '../../src/session/command.js';
import type { RunOptions } from '../../src/session/run-options.js';
import { keptLog } from '../support/log.js';
import { runCli, startCli, type StartOptions } from '../support/processes.js';
import { sharedSandbox } from '../support/sandbox.js';

/** Runs a shell script through the library, against the shared sandbox. */
export async function runScript(script: string, options: RunOptions = {}) {
  const { logger, warnings } = keptLog();
  const { kubeconfigPath: kubeconfig } = await sharedSandbox();
  const { done } = await runCommand(['sh', '-c', script], { kubeconfig, logger, ...options });
  return { status: await done, warnings };
}

export const runArgs = async (args: string[]) => [
  'run',
  '--kubeconfig',
  (await sharedSandbox()).kubeconfigPath,
  ...args,
];
export const startRun = async (args: string[], options?: StartOptions) =>
  startCli(await runArgs(args), options);
export const finishRun = async (args: string[], options?: StartOptions) =>
  runCli(await runArgs(args), options);

/** CRDs are cluster-wide, so each test has a group of its own. */
export const newGroup = () => `g${randomBytes(5).toString('hex')}.example.com`;

export function widgetCrd(group: string, properties: object = {}, spec: object = {}) {
  const schema = { openAPIV3Schema: { type: 'object', properties } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `widgets.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { plural: 'widgets', kind: 'Widget' },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
      ...spec,
    },
  };
}
