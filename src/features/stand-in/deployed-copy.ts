import { KdevproxyError } from '../../base/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import { Workload } from '../../pod/spec.js';
import { listWorkloads, livePods, nameOf, titleOf, workloadPath } from '../../pod/workload.js';
import type { OwnDeployment } from '../../project/own-deployment.js';

/** A chart's objects are named after the release, but keep this label. */
const APPLICATION = 'app.kubernetes.io/name';

/** It may have been installed in any namespace, and the user may be able to look in only some. */
async function installedCopies(
  { client, namespace: current }: Cluster,
  own: OwnDeployment,
): Promise<Workload[]> {
  const { kind, name, labels } = own;
  const namespaces = [...new Set([own.namespace ?? current, current])];
  const named = namespaces.map((namespace) =>
    client.find(workloadPath({ kind, metadata: { namespace, name } }), Workload).catch(() => undefined),
  );
  const selector = [APPLICATION, 'app.kubernetes.io/component'].flatMap((key) =>
    labels[key] ? [`${key}=${labels[key]}`] : [],
  );
  const labelled = labels[APPLICATION] ? [undefined, ...namespaces] : [];
  const found = await Promise.all([
    ...named,
    listWorkloads(client, kind, { fieldSelector: `metadata.name=${name}` }),
    ...labelled.map((namespace) =>
      listWorkloads(client, kind, { labelSelector: selector.join() }, namespace),
    ),
  ]);
  const mayBeOurs = ({ metadata, spec }: Workload) => {
    // Every scaffold has such a name, but labels it with its own.
    const theirs = metadata.labels[APPLICATION] ?? labels[APPLICATION];
    if (metadata.name === name)
      return metadata.namespace === own.namespace || theirs === (labels[APPLICATION] ?? theirs);
    return spec.template.spec.containers.some((container) => container.name === own.container);
  };
  const copies = found
    .flat()
    .filter((each) => each !== undefined)
    .filter(mayBeOurs);
  return [...new Map(copies.map((copy) => [nameOf(copy), copy])).values()];
}

/** Throws if the project's operator is at work in this cluster, where the two would undo each other. */
export async function refuseDeployedCopy(cluster: Cluster, own: OwnDeployment): Promise<void> {
  for (const copy of await installedCopies(cluster, own)) {
    const isRunning = await livePods(cluster.client, copy).then(
      (pods) =>
        pods.some(({ metadata, status }) => status.phase === 'Running' && !metadata.deletionTimestamp),
      () => false,
    );
    if (!isRunning && copy.status.readyReplicas === 0) continue;
    throw new KdevproxyError(
      'PLACE_TAKEN',
      `this operator already runs on ${cluster.context}, as ${titleOf(copy)}, and two copies would undo each other's work`,
      { hint: `Take its place with --deployment ${nameOf(copy)}, or add --beside-deployed to run both.` },
    );
  }
}
