import * as v from 'valibot';
import { clusterPath, MANAGEMENT_ID } from '../../cluster/rancher/cluster-id.js';
import { readBody } from '../../kube/body.js';
import { type FrontCluster, type FrontModel, type Grant, mintToken } from './model.js';
import { jsonReply, type Reply, v3Error } from './replies.js';
import type { Call } from './server.js';

const LISTED_STATES = {
  active: 'active',
  'agent-disconnected': 'unavailable',
  'not-provisioned': 'provisioning',
} satisfies Record<FrontCluster['state'], string>;

const WantedToken = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({ clusterId: v.nullish(v.string()), ttl: v.nullish(v.number()) }),
);

const describe = (id: string, { name, state }: FrontCluster) => ({
  type: 'cluster',
  id,
  name,
  state: LISTED_STATES[state],
  internal: id === MANAGEMENT_ID,
});

/** The `marker` is the id that the page starts with. */
function clusterPage({ clusters, pageSize }: FrontModel, url: URL): Reply {
  const all = [...clusters].map(([id, cluster]) => describe(id, cluster));
  const wanted = Math.floor(Number(url.searchParams.get('limit')));
  const limit = wanted > 0 ? Math.min(wanted, pageSize) : pageSize;
  const marked = all.findIndex(({ id }) => id === url.searchParams.get('marker'));
  const start = Math.max(marked, 0);
  const following = all[start + limit];
  const query = following && new URLSearchParams({ limit: String(limit), marker: following.id }).toString();
  return jsonReply(200, {
    type: 'collection',
    resourceType: 'cluster',
    pagination: { limit, total: all.length, next: query && `${url.origin}/v3/clusters?${query}` },
    data: all.slice(start, start + limit),
  });
}

/** Like Rancher's, it is named after the cluster and breaks its CA over lines with backslashes. */
async function generateKubeconfig(
  model: FrontModel,
  id: string,
  { name, backend }: FrontCluster,
  url: URL,
  owner: Grant,
) {
  const { dump } = await import('js-yaml');
  const cluster = { server: url.origin + clusterPath(id), 'certificate-authority-data': btoa(backend.ca) };
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster }],
    users: [{ name, user: { token: mintToken(model, owner) } }],
    contexts: [{ name, context: { user: name, cluster: name } }],
    'current-context': name,
  };
  const config = dump(kubeconfig, { forceQuotes: true, quotingType: '"' }).replace(
    /[\w+/]{76}(?=[\w+/=])/g,
    '$&\\\n      ',
  );
  return jsonReply(200, { type: 'generateKubeconfigOutput', config });
}

const nameOf = (token: string) => token.split(':')[0];

async function createToken(model: FrontModel, request: Call['request'], owner: Grant): Promise<Reply> {
  const wanted = v.safeParse(WantedToken, (await readBody(request)).toString());
  if (!wanted.success) return v3Error(422, v.summarize(wanted.issues));
  const { clusterId, ttl } = wanted.output;
  const token = mintToken(model, {
    ...owner,
    scope: clusterId || undefined,
    expiresAt: ttl ? Date.now() + ttl : undefined,
  });
  return jsonReply(201, { type: 'token', id: nameOf(token), name: nameOf(token), clusterId, ttl, token });
}

function deleteToken({ tokens }: FrontModel, name: string, { user }: Grant): Reply {
  const token = [...tokens.keys()].find(
    (each) => nameOf(each) === name && (!user || tokens.get(each)?.user === user),
  );
  return token && tokens.delete(token) ? { status: 204, body: '' } : v3Error(404, `token ${name} not found`);
}

/** The part of Rancher's own API that finds clusters and hands out logins. */
export async function answerV3(
  whole: FrontModel,
  request: Call['request'],
  target: string,
  { user }: Grant,
): Promise<Reply> {
  const visible = [...whole.clusters].filter(([id]) => !user || user.cluster === id);
  const model = { ...whole, clusters: new Map(visible) };
  const owner = user ? { user } : {};
  const url = new URL(`https://127.0.0.1:${request.socket.localPort}${target}`);
  const [, collection, id = ''] = /^\/v3\/(\w+)(?:\/([^/]*))?$/.exec(url.pathname) ?? [];
  const call = `${request.method} ${collection}${id && '/ID'}`;
  const cluster = model.clusters.get(id);

  if (call === 'GET clusters') return clusterPage(model, url);
  if (call === 'POST tokens') return createToken(model, request, owner);
  if (call === 'DELETE tokens/ID') return deleteToken(model, id, owner);
  if (call === 'GET clusters/ID' && cluster) return jsonReply(200, describe(id, cluster));
  if (call === 'POST clusters/ID' && cluster && url.searchParams.get('action') === 'generateKubeconfig')
    return generateKubeconfig(model, id, cluster, url, owner);
  return v3Error(404, `the sandbox has no ${request.method} ${url.pathname}`);
}
