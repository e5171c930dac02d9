import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import { type Answer, apiError, type KubeClient } from '../../kube/client.js';
import { noLoginError } from '../kubeconfig/no-login.js';
import type { Remote } from '../kubeconfig/remote.js';
import { isExpiredToken, isFromApiServer, rancherAuthenticated } from './answers.js';
import { clusterPath, isClusterId, rancherRootOf } from './cluster-id.js';
import { loginAdvice } from './login-advice.js';

export const LIST_PATH = '/v3/clusters';
/** Rancher puts 1,000 clusters on a page. */
const MAX_PAGES = 1000;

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

/** The Rancher that `remote` is behind. `client` has that remote's login, and is rooted at Rancher's root. */
export interface Rancher {
  readonly remote: Remote;
  readonly client: KubeClient;
}

/** Rancher will not show this login its list. `scope` is the one cluster that the token is known to be good for. */
export class ListRefused extends KdevproxyError {
  scope: string | undefined;
}

export async function takesToken({ client }: Rancher, id: string): Promise<boolean> {
  const answer = await client.send('GET', `${clusterPath(id)}/version`);
  return answer.status !== 401 && !isExpiredToken(answer);
}

/** Rancher refuses a scoped token just as an expired one. Only the context's own cluster tells them apart. */
async function tokenRefusal(rancher: Rancher, status: number): Promise<ListRefused> {
  const { id } = rancherRootOf(rancher.remote.basePath);
  const refusal = (reason: string, hint: string) =>
    new ListRefused('LOGIN_FAILED', `cannot list Rancher's clusters: ${reason}`, { hint, status });
  if (id !== undefined && isClusterId(id) && (await takesToken(rancher, id))) {
    const hint = `Name it by its id, as in --rancher-cluster ${id}. Names and other clusters need a token without a scope.`;
    return Object.assign(refusal(`the token is scoped to the cluster ${id}`, hint), { scope: id });
  }
  return refusal(
    `the token has expired, or is scoped to ${id === undefined ? 'one' : 'another'} cluster`,
    `${loginAdvice(rancher.remote, 'Rancher')} With a scoped token, give --rancher-cluster the cluster's id, which needs no list.`,
  );
}

async function listingError(rancher: Rancher, call: string, answer: Answer): Promise<KdevproxyError> {
  const { status, headers } = answer;
  const isCluster = isFromApiServer(headers) || v.is(KubernetesStatus, answer.body.toString());
  if (status >= 500 || status === 429) return apiError(call, answer);
  if (isCluster || (status !== 401 && status !== 403)) {
    const message = `the server is not a Rancher: ${call} gave status ${status} and no list of clusters`;
    const hint =
      "Choose a context whose server is Rancher itself, not a cluster's own endpoint or a proxy to one.";
    return new KdevproxyError('API_ERROR', message, { hint });
  }
  if (status === 401 || rancherAuthenticated(headers) === false)
    return noLoginError(rancher.remote, status) ?? tokenRefusal(rancher, status);
  const hint = 'Ask for that right, or name a cluster by its id, which needs no list.';
  return new ListRefused('API_ERROR', "this login may not list Rancher's clusters", { hint, status });
}

export async function listRancherClusters(rancher: Rancher): Promise<RancherCluster[]> {
  const call = `GET ${rancherRootOf(rancher.remote.basePath).root}${LIST_PATH}`;
  const clusters = new Map<string, RancherCluster>();
  const asked = new Set<string>();
  for (let query = ''; !asked.has(query) && asked.size < MAX_PAGES;) {
    asked.add(query);
    const answer = await rancher.client.send('GET', LIST_PATH + query);
    const page = v.safeParse(Page, answer.body.toString());
    if (answer.status !== 200 || !page.success) throw await listingError(rancher, call, answer);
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
