import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import type { Logger } from '../../src/logger.js';
import { runCommand } from '../../src/runner/command.js';
import type { RunOptions } from '../../src/runner/session.js';
import { CLI, runCli, start, startCli, type StartOptions } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { sharedSandbox } from '../support/sandbox.js';

export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

export function recordingLogger(): Logger & { infos: string[]; warnings: string[] } {
  const infos: string[] = [];
  const warnings: string[] = [];
  return {
    infos,
    warnings,
    debug() {},
    info: (text) => infos.push(text),
    warn: (text) => warnings.push(text),
    error: (text) => warnings.push(text),
  };
}

/** Runs a shell script through the library, against the shared sandbox. */
export async function runScript(script: string, options: RunOptions = {}) {
  const logger = recordingLogger();
  const { kubeconfigPath: kubeconfig } = await sharedSandbox();
  const { done } = await runCommand(['sh', '-c', script], { kubeconfig, logger, ...options });
  return { status: await done, warnings: logger.warnings };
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

export function isAlive(pid: string | number): boolean {
  const { stdout } = spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' });
  return /^\s*[^Z\s]/.test(stdout);
}

/** A Python program that runs its arguments on a real terminal. */
const ON_TERMINAL = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';

export async function startOnTerminal(context: Mocha.Context, args: string[], options?: StartOptions) {
  return start(needProgram(context, 'python3'), ['-c', ON_TERMINAL, CLI, ...(await runArgs(args))], options);
}
