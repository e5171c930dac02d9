import { onceEach } from '../../base/logger.js';
import type { KubeClient } from '../../kube/client.js';
import { argumentsOf } from '../../pod/arguments.js';
import { podFor } from '../../pod/fields.js';
import { Sources } from '../../pod/sources.js';
import { Deployment, type Pod } from '../../pod/spec.js';
import { expand, type Variables, variablesOf } from '../../pod/variables.js';
import { type Mount, mountsOf, type Substitute } from '../../pod/volumes.js';
import type { Run } from '../feature.js';
import { chooseContainer, workloadPath } from './deployment.js';

/** They name places in the image, and would break a program that runs outside it. */
const KEPT_LOCAL = new Set(['PATH', 'HOME', 'TMPDIR']);

/** What the container would be started with. */
export interface Inputs {
  readonly variables: Readonly<Record<string, string>>;
  /** Nothing if they cannot be told from the command. */
  readonly args: readonly string[] | undefined;
  /** Without the values of variables, which may be secret. */
  readonly argsAsWritten: readonly string[];
  readonly mounts: readonly Mount[];
}

export interface InputReader {
  /** Fails if the container could not be started. */
  check(): Promise<void>;
  /** Reads everything afresh, as for a new Pod. `fixed` are variables that nothing overrides. */
  read(fixed: Readonly<Record<string, string>>): Promise<Inputs>;
}

interface Subject {
  readonly client: KubeClient;
  readonly deployment: Deployment;
  readonly containerName: string | undefined;
  /** It lends the child its name and its node. */
  readonly deployedPod: Pod | undefined;
  readonly certificates: Substitute;
}

export function inputReader(
  { client, deployment, containerName, deployedPod, certificates }: Subject,
  run: Run,
): InputReader {
  const warn = onceEach(run.logger);
  let sources = new Sources(client, deployment.metadata.namespace);

  async function inputsOf(current: Deployment, fixed: Variables): Promise<Inputs> {
    const container = chooseContainer(current, containerName);
    const origin = { pod: podFor(current, deployedPod), container, sources, warn };
    const given = new Map([...(await run.userEntries()), ...fixed]);
    const variables = await variablesOf(origin, given);
    const own = [...variables].filter(([name]) => !KEPT_LOCAL.has(name) && !given.has(name));
    const args = argumentsOf(container);
    const hostname = origin.pod.spec.hostname || origin.pod.metadata.name;
    return {
      variables: { HOSTNAME: hostname, ...Object.fromEntries(own) },
      args: args?.map((arg) => expand(arg, variables)),
      argsAsWritten: args ?? [],
      mounts: await mountsOf(origin, variables, certificates),
    };
  }

  return {
    async check() {
      await inputsOf(deployment, new Map());
    },
    async read(fixed) {
      sources = new Sources(client, deployment.metadata.namespace, sources);
      const current = await client.json('GET', workloadPath(deployment), Deployment);
      return inputsOf(current, new Map(Object.entries(fixed)));
    },
  };
}
