import { onceEach } from '../../../base/logger.js';
import type { KubeClient } from '../../../kube/client.js';
import { argumentsOf } from '../../../pod/arguments.js';
import { podFor } from '../../../pod/fields.js';
import { forThisMachine } from '../../../pod/local-variables.js';
import { Sources } from '../../../pod/sources.js';
import { Workload, type Pod } from '../../../pod/spec.js';
import { expand, type Variables, variablesOf } from '../../../pod/variables.js';
import { type Mount, mountsOf, type Substitute } from '../../../pod/volumes.js';
import { chooseContainer, workloadPath } from '../../../pod/workload.js';
import type { Run } from '../../feature.js';

/** What the container would be started with. */
export interface Inputs {
  readonly variables: Readonly<Record<string, string>>;
  /** As written, since the values of variables may be secret. Nothing if they cannot be told from the command. */
  readonly args: readonly string[] | undefined;
  readonly expand: (word: string) => string;
  readonly mounts: readonly Mount[];
}

export interface InputReader {
  /** Fails if the container could not be started, and changes nothing. */
  check(): Promise<unknown>;
  /** Reads everything afresh, as for a new Pod. `fixed` are variables that nothing overrides. */
  read(
    fixed: Readonly<Record<string, string>>,
    lendPod: (workload: Workload) => Promise<Pod>,
  ): Promise<Inputs>;
}

interface Subject {
  readonly client: KubeClient;
  readonly deployment: Workload;
  readonly containerName: string | undefined;
  readonly certificates: Substitute;
  /** The user did not ask for this Deployment, so it yields to their shell, and what it lacks is no error. */
  readonly isImplied: boolean;
}

export function inputReader(
  { client, deployment, containerName, certificates, isImplied }: Subject,
  run: Run,
): InputReader {
  const warn = onceEach(run.logger);
  const onMissing = isImplied ? (what: string) => warn(`${what}. Going on without it.`) : undefined;
  let sources: Sources | undefined;

  async function inputsOf(pod: Pod, current: Workload, from: Sources, fixed: Variables): Promise<Inputs> {
    const container = chooseContainer(current, containerName);
    const origin = { pod, container, sources: from, warn };
    const shell = Object.entries(isImplied ? process.env : {}).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, value] as const],
    );
    const given = new Map([...shell, ...(await run.userEntries()), ...fixed]);
    const variables = await variablesOf(origin, given);
    const { kept, leftOut } = forThisMachine(new Map([...variables].filter(([name]) => !given.has(name))));
    if (leftOut.length > 0)
      warn(
        `leaving out the container's ${leftOut.join(', ')}, which would load code on this machine. Give your own with -e.`,
      );
    return {
      variables: { HOSTNAME: pod.spec.hostname || pod.metadata.name, ...kept },
      args: argumentsOf(container),
      expand: (word) => expand(word, variables),
      mounts: await mountsOf(origin, variables, certificates),
    };
  }

  const afresh = () => (sources = new Sources(client, deployment.metadata.namespace, sources, onMissing));
  return {
    check: () => inputsOf(podFor(deployment, undefined), deployment, afresh(), new Map()),
    async read(fixed, lendPod) {
      const from = afresh();
      const current = await client.json('GET', workloadPath(deployment), Workload);
      return inputsOf(await lendPod(current), current, from, new Map(Object.entries(fixed)));
    },
  };
}
