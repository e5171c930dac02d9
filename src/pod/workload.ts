import { invalidOption } from '../base/errors.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Named } from '../cluster/names.js';
import type { CallOptions, KubeClient } from '../kube/client.js';
import { ifForbidden } from '../kube/refusals.js';
import { type Container, Workload, itemsOf, Pod, WORKLOAD_KINDS } from './spec.js';

const DEFAULT_CONTAINER = 'kubectl.kubernetes.io/default-container';
const ASK = 'Ask for that right.';

interface Located {
  readonly namespace: string;
  readonly name: string;
}

/** `NAMESPACE/NAME` */
export const nameOf = ({ metadata }: { readonly metadata: Located }) =>
  `${metadata.namespace}/${metadata.name}`;

export const titleOf = (workload: Workload) => `the ${workload.kind} ${nameOf(workload)}`;

export const kubectlFor = ({ kind, metadata }: Workload, command: string) =>
  `kubectl -n ${metadata.namespace} ${command} ${kind.toLowerCase()} ${metadata.name}`;

type Kind = Workload['kind'];

const collectionPath = (kind: Kind, namespace?: string) =>
  `/apis/apps/v1/${namespace ? `namespaces/${namespace}/` : ''}${kind.toLowerCase()}s`;

export const workloadPath = ({ kind, metadata }: { readonly kind: Kind; readonly metadata: Located }) =>
  `${collectionPath(kind, metadata.namespace)}/${metadata.name}`;

/** For looking around, so a refusal is no error. */
export function listWorkloads(
  client: KubeClient,
  kind: Kind,
  query: Record<string, string>,
  namespace?: string,
): Promise<Workload[]> {
  const target = `${collectionPath(kind, namespace)}?${new URLSearchParams(query).toString()}`;
  return client.json('GET', target, itemsOf(Workload)).then(
    ({ items }) => items.map((item) => ({ ...item, kind })),
    () => [],
  );
}

/** A Deployment comes first. The right to read one kind is enough to find that kind. */
async function findByName(client: KubeClient, metadata: Located): Promise<Workload | undefined> {
  const find = (kind: Kind) => client.find(workloadPath({ kind, metadata }), Workload);
  const finding = WORKLOAD_KINDS.map(find);
  const quiet = finding.map((each) => each.catch(() => undefined));
  for (const each of quiet) if (await each) return each;
  return finding[0]!.catch(ifForbidden(`read the Deployment ${nameOf({ metadata })}`, ASK));
}

/** A sandbox holds only the user's own manifests, so there a bare name is looked for in every namespace. */
export async function findDeployment(cluster: Cluster, given: Named, isSandbox: boolean): Promise<Workload> {
  const { client, context } = cluster;
  const wanted = { namespace: given.namespace ?? cluster.namespace, name: given.name };
  const found = await findByName(client, wanted);
  if (found) return found;

  const query = { fieldSelector: `metadata.name=${given.name}` };
  const namesakes = (
    await Promise.all(WORKLOAD_KINDS.map((kind) => listWorkloads(client, kind, query)))
  ).flat();
  if (isSandbox && !given.namespace && namesakes.length === 1) return namesakes[0]!;
  const near =
    namesakes.length > 0
      ? namesakes
      : await listWorkloads(client, 'Deployment', { limit: '10' }, wanted.namespace);
  const otherwise = isSandbox
    ? 'Put it there with --apply, as in --apply config/default.'
    : '`kubectl get deployments,statefulsets,daemonsets -A` lists them; give NAMESPACE/NAME.';
  throw invalidOption(
    `there is no Deployment, StatefulSet or DaemonSet ${nameOf({ metadata: wanted })} in ${context}`,
    near.length > 0 ? `Did you mean ${near.map(nameOf).join(' or ')}?` : otherwise,
  );
}

export function chooseContainer(deployment: Workload, given: string | undefined): Container {
  const { metadata, spec } = deployment.spec.template;
  const named = (name: string | undefined) => spec.containers.find((container) => container.name === name);
  const usual = () =>
    spec.containers.length === 1
      ? spec.containers[0]
      : (named(metadata.annotations[DEFAULT_CONTAINER]) ?? named('manager'));
  const container = given === undefined ? usual() : named(given);
  if (container) return container;
  const problem =
    given === undefined ? 'has several containers' : `has no container ${JSON.stringify(given)}`;
  throw invalidOption(
    `${titleOf(deployment)} ${problem}`,
    `Give --container one of: ${spec.containers.map(({ name }) => name).join(', ')}.`,
  );
}

function selectorOf({ spec: { selector } }: Workload): string {
  const expressions = selector.matchExpressions.map(({ key, operator, values }) =>
    values.length > 0
      ? `${key} ${operator.toLowerCase()} (${values.join()})`
      : `${operator === 'Exists' ? '' : '!'}${key}`,
  );
  return [...Object.entries(selector.matchLabels).map((label) => label.join('=')), ...expressions].join();
}

/** The Pods that run or may yet, which includes those that are being deleted. */
export async function livePods(
  client: KubeClient,
  deployment: Workload,
  options?: CallOptions,
): Promise<Pod[]> {
  const { namespace, name } = deployment.metadata;
  const target = `/api/v1/namespaces/${namespace}/pods?labelSelector=${encodeURIComponent(selectorOf(deployment))}`;
  const { items } = await client
    .json('GET', target, itemsOf(Pod), options)
    .catch(ifForbidden(`list the Pods of ${nameOf(deployment)}`, ASK));
  return items.filter(({ metadata, status }) => {
    // Two operators in a namespace often have the same labels. A ReplicaSet is called NAME-HASH.
    const owner = metadata.ownerReferences.find(({ controller }) => controller)?.name;
    const isOurs =
      owner === undefined ||
      owner === name ||
      (deployment.kind === 'Deployment' && owner.replace(/-[^-]*$/, '') === name);
    return isOurs && !['Succeeded', 'Failed'].includes(status.phase);
  });
}
