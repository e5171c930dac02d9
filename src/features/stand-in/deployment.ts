import { invalidOption } from '../../base/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { KubeClient } from '../../kube/client.js';
import { ifForbidden } from '../../pod/refusals.js';
import { type Container, Deployment, itemsOf, Pod } from '../../pod/spec.js';
import type { Named } from './options.js';

const DEFAULT_CONTAINER = 'kubectl.kubernetes.io/default-container';
const ASK = 'Ask for that right.';

/** `NAMESPACE/NAME` */
export const nameOf = ({ metadata }: { readonly metadata: Required<Named> }) =>
  `${metadata.namespace}/${metadata.name}`;

export const deploymentPath = ({ namespace, name }: Required<Named>) =>
  `/apis/apps/v1/namespaces/${namespace}/deployments/${name}`;

/** Those of that name in any namespace, or else the namespace's own. They serve a hint, so a refusal is no error. */
async function lookAround(client: KubeClient, { namespace, name }: Required<Named>): Promise<Deployment[]> {
  const list = (target: string) =>
    client.json('GET', `/apis/apps/v1/${target}`, itemsOf(Deployment)).then(
      ({ items }) => items,
      () => [],
    );
  const namesakes = await list(`deployments?fieldSelector=metadata.name%3D${name}`);
  return namesakes.length > 0 ? namesakes : list(`namespaces/${namespace}/deployments?limit=10`);
}

/** A sandbox holds only the user's own manifests, so there a bare name is looked for in every namespace. */
export async function findDeployment(
  cluster: Cluster,
  given: Named,
  isSandbox: boolean,
): Promise<Deployment> {
  const { client, context } = cluster;
  const wanted = { namespace: given.namespace ?? cluster.namespace, name: given.name };
  const label = nameOf({ metadata: wanted });
  const found = await client
    .find(deploymentPath(wanted), Deployment)
    .catch(ifForbidden(`read the Deployment ${label}`, ASK));
  if (found) return found;

  const near = await lookAround(client, wanted);
  const namesakes = near.filter(({ metadata }) => metadata.name === given.name);
  if (isSandbox && !given.namespace && namesakes.length === 1) return namesakes[0]!;
  const otherwise = isSandbox
    ? 'Put it there with --apply, as in --apply config/default.'
    : '`kubectl get deployments -A` lists them; give NAMESPACE/NAME.';
  throw invalidOption(
    `there is no Deployment ${label} in ${context}`,
    near.length > 0 ? `Did you mean ${near.map(nameOf).join(' or ')}?` : otherwise,
  );
}

export function chooseContainer(deployment: Deployment, given: string | undefined): Container {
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
    `the Deployment ${nameOf(deployment)} ${problem}`,
    `Give --container one of: ${spec.containers.map(({ name }) => name).join(', ')}.`,
  );
}

function selectorOf({ spec: { selector } }: Deployment): string {
  const expressions = selector.matchExpressions.map(({ key, operator, values }) =>
    values.length > 0
      ? `${key} ${operator.toLowerCase()} (${values.join()})`
      : `${operator === 'Exists' ? '' : '!'}${key}`,
  );
  return [...Object.entries(selector.matchLabels).map((label) => label.join('=')), ...expressions].join();
}

/** The Pods that run or may yet, which includes those that are being deleted. */
export async function livePods(client: KubeClient, deployment: Deployment): Promise<Pod[]> {
  const { namespace, name } = deployment.metadata;
  const target = `/api/v1/namespaces/${namespace}/pods?labelSelector=${encodeURIComponent(selectorOf(deployment))}`;
  const { items } = await client
    .json('GET', target, itemsOf(Pod))
    .catch(ifForbidden(`list the Pods of ${nameOf(deployment)}`, ASK));
  return items.filter(({ metadata, status }) => {
    // Two operators in a namespace often have the same labels. A ReplicaSet is called NAME-HASH.
    const owner = metadata.ownerReferences.find(({ controller }) => controller)?.name;
    const isOurs = owner === undefined || owner === name || owner.replace(/-[^-]*$/, '') === name;
    return isOurs && !['Succeeded', 'Failed'].includes(status.phase);
  });
}
