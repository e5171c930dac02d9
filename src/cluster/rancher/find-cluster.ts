import { distance } from 'fastest-levenshtein';
import { invalidOption, KdevproxyError } from '../../base/errors.js';
import { isClusterId, rancherRootOf } from './cluster-id.js';
import {
  ListRefused,
  listRancherClusters,
  type Rancher,
  type RancherCluster,
  takesToken,
} from './clusters.js';

const MAX_SUGGESTIONS = 5;
/** The ids that Rancher makes up. Any other path segment can be one too. */
const USUAL_ID = /^(local|c-[-a-z\d]+)$/;

const label = ({ id, name }: RancherCluster) => (name === id ? id : `${name} (${id})`);

function unknownCluster(wanted: string, clusters: readonly RancherCluster[]): KdevproxyError {
  const gapTo = (text: string) => distance(text.toLowerCase(), wanted.toLowerCase());
  const nearest = clusters
    .map((cluster) => ({ cluster, gap: Math.min(gapTo(cluster.name), gapTo(cluster.id)) }))
    .toSorted((one, other) => one.gap - other.gap)
    .slice(0, MAX_SUGGESTIONS)
    .map(({ cluster }) => label(cluster));
  const suggestion = nearest.length > 0 ? `The nearest: ${nearest.join(', ')}. ` : '';
  return invalidOption(
    `Rancher has no cluster ${JSON.stringify(wanted)}`,
    `${suggestion}\`kdevproxy clusters\` lists all that you may use.`,
  );
}

function idAmong(clusters: readonly RancherCluster[], nameOrId: string): string {
  const exact = clusters.find(({ id }) => id === nameOrId);
  const [found, ...others] = exact ? [exact] : clusters.filter(({ name }) => name === nameOrId);
  if (!found) throw unknownCluster(nameOrId, clusters);
  if (others.length > 0) {
    const candidates = [found, ...others].map(({ id, state }) => `${id} (${state})`).join(', ');
    const message = `the name ${JSON.stringify(nameOrId)} is ambiguous: it fits the clusters ${candidates}`;
    throw invalidOption(message, 'Give --rancher-cluster one of these ids.');
  }
  if (isClusterId(found.id)) return found.id;
  throw new KdevproxyError('API_ERROR', `Rancher's id ${JSON.stringify(found.id)} is not one path segment`, {
    hint: "Download that cluster's kubeconfig and use it instead.",
  });
}

/** Without a list, what was asked for is either an id or cannot be found. */
async function idWithoutList(rancher: Rancher, wanted: string, refusal: ListRefused): Promise<string> {
  if (!isClusterId(wanted)) throw refusal;
  if (wanted === rancherRootOf(rancher.remote.basePath).id) return wanted;
  if (refusal.scope !== undefined) throw refusal;
  // If the token has expired, the first call says so, and `serve` can wait for a new one.
  if (USUAL_ID.test(wanted) || (await takesToken(rancher, wanted))) return wanted;
  throw refusal;
}

/** Gives a function that finds the id of the cluster that has this id or, failing that, this display name. */
export function clusterFinder(rancher: Rancher): (nameOrId: string) => Promise<string> {
  let listing: Promise<RancherCluster[]> | undefined;
  return (nameOrId) =>
    (listing ??= listRancherClusters(rancher)).then(
      (clusters) => (clusters.length === 0 && isClusterId(nameOrId) ? nameOrId : idAmong(clusters, nameOrId)),
      (error: unknown) => {
        if (error instanceof ListRefused) return idWithoutList(rancher, nameOrId, error);
        throw error;
      },
    );
}
