import { distance } from 'fastest-levenshtein';
import * as v from 'valibot';
import { KdevproxyError } from '../base/errors.js';
import { type Answer, apiError, type KubeClient } from '../kube/client.js';
import { headerValue } from '../kube/headers.js';
import { isClusterId } from './cluster-id.js';

const LIST_PATH = '/v3/clusters';
/** Rancher puts 1,000 clusters on a page. */
const MAX_PAGES = 1000;
const MAX_SUGGESTIONS = 5;

export interface RancherCluster {
  readonly id: string;
  /** The display name, which need not be unique. */
  readonly name: string;
  readonly state: string;
  /** True for the management cluster. */
  readonly internal: boolean;
}

const Item = v.object({
  id: v.string(),
  name: v.nullish(v.string(), ''),
  state: v.nullish(v.string(), 'unknown'),
  internal: v.nullish(v.boolean(), false),
});
const Page = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({ data: v.array(Item), pagination: v.nullish(v.object({ next: v.nullish(v.string()) })) }),
);
const KubernetesStatus = v.pipe(v.string(), v.parseJson(), v.object({ kind: v.literal('Status') }));

/** Splits a server's path into Rancher's own prefix, usually empty, and the id of the cluster it names. */
export function rancherRootOf(basePath: string): { root: string; id: string | undefined } {
  const path = basePath.replace(/(?<!\/)\/+$/, '');
  const [, root = path, id] = /^(.*)\/k8s\/clusters\/([^/]+)$/.exec(path) ?? [];
  return { root, id };
}

function listingError(call: string, answer: Answer): KdevproxyError {
  const { status } = answer;
  const cattleAuth = headerValue(answer.headers, 'x-api-cattle-auth');
  const isPlainKubernetes = !cattleAuth && v.safeParse(KubernetesStatus, answer.body.toString()).success;
  if (status >= 500 || status === 429) return apiError(call, answer);
  if (isPlainKubernetes || (status !== 401 && status !== 403)) {
    const message = `the server is not a Rancher: ${call} gave status ${status} and no list of clusters`;
    const hint = "Choose a context whose server is Rancher itself, not a cluster's own endpoint.";
    return new KdevproxyError('API_ERROR', message, { hint });
  }
  if (status === 403 && cattleAuth !== 'false') {
    const hint = 'Ask for that right, or name a cluster by its id, which needs no list.';
    return new KdevproxyError('API_ERROR', "this login may not list Rancher's clusters", { hint, status });
  }
  // Rancher gives the same answer in both cases.
  const message = "cannot list Rancher's clusters: the token has expired or is scoped to one cluster";
  const hint = 'Log in again, or use a token without a scope.';
  return new KdevproxyError('LOGIN_FAILED', message, { hint, status });
}

/** `client` is rooted at Rancher's root. `rootPath` is that root's prefix, for messages. */
export async function listRancherClusters(client: KubeClient, rootPath: string): Promise<RancherCluster[]> {
  const call = `GET ${rootPath}${LIST_PATH}`;
  const clusters = new Map<string, RancherCluster>();
  const asked = new Set<string>();
  for (let query = ''; !asked.has(query) && asked.size < MAX_PAGES;) {
    asked.add(query);
    const answer = await client.send('GET', LIST_PATH + query);
    const page = v.safeParse(Page, answer.body.toString());
    if (answer.status !== 200 || !page.success) throw listingError(call, answer);
    for (const item of page.output.data) clusters.set(item.id, { ...item, name: item.name || item.id });

    const next = page.output.pagination?.next;
    if (!next) return [...clusters.values()];
    // Only the query counts: the link has the address that Rancher believes it has, and the token
    // must not follow it elsewhere.
    query = URL.parse(next, 'https://rancher.invalid')?.search ?? '';
  }
  throw new KdevproxyError('API_ERROR', `the pages of ${call} repeat or go on past ${MAX_PAGES}`, {
    hint: 'Check for a proxy in front of Rancher that drops the query.',
  });
}

const label = ({ id, name }: RancherCluster) => (name === id ? id : `${name} (${id})`);

function unknownCluster(wanted: string, clusters: readonly RancherCluster[]): KdevproxyError {
  const gapTo = (text: string) => distance(text.toLowerCase(), wanted.toLowerCase());
  const nearest = clusters
    .map((cluster) => ({ cluster, gap: Math.min(gapTo(cluster.name), gapTo(cluster.id)) }))
    .toSorted((one, other) => one.gap - other.gap)
    .slice(0, MAX_SUGGESTIONS)
    .map(({ cluster }) => label(cluster));
  const suggestion = nearest.length > 0 ? `The nearest: ${nearest.join(', ')}. ` : '';
  return new KdevproxyError('INVALID_OPTION', `Rancher has no cluster ${JSON.stringify(wanted)}`, {
    hint: `${suggestion}\`kdevproxy clusters\` lists all that you may use.`,
  });
}

/** Gives the id of the cluster that has this id or, failing that, this display name. */
export async function findRancherCluster(
  list: () => Promise<readonly RancherCluster[]>,
  nameOrId: string,
): Promise<string> {
  const clusters = await list().catch((error: unknown) => {
    const isRefusal = error instanceof KdevproxyError && (error.status === 401 || error.status === 403);
    if (isRefusal && isClusterId(nameOrId)) return [];
    throw error;
  });
  // With no list to check against, the first call to the cluster shows whether the id is right.
  if (clusters.length === 0 && isClusterId(nameOrId)) return nameOrId;

  const exact = clusters.find(({ id }) => id === nameOrId);
  const [found, ...others] = exact ? [exact] : clusters.filter(({ name }) => name === nameOrId);
  if (!found) throw unknownCluster(nameOrId, clusters);
  if (others.length > 0) {
    const candidates = [found, ...others].map(({ id, state }) => `${id} (${state})`).join(', ');
    const message = `the name ${JSON.stringify(nameOrId)} is ambiguous: it fits the clusters ${candidates}`;
    throw new KdevproxyError('INVALID_OPTION', message, { hint: 'Give --rancher-cluster one of these ids.' });
  }
  if (isClusterId(found.id)) return found.id;
  throw new KdevproxyError('API_ERROR', `Rancher's id ${JSON.stringify(found.id)} is not one path segment`, {
    hint: "Download that cluster's kubeconfig and use it instead.",
  });
}
