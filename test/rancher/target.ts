import { randomBytes } from 'node:crypto';
import { expect } from 'chai';
import { readSavedLogin } from '../../src/cluster/credentials/saved-login.js';
import { resolveRemotes } from '../../src/cluster/kubeconfig/resolve.js';
import { rancherRootOf } from '../../src/cluster/rancher/cluster-id.js';
import { type ProxyOptions, startProxy } from '../../src/index.js';
import { afterTest, closeAfterTest } from '../support/cleanup.js';
import { configFor, save } from '../support/far-end.js';
import { keptLog } from '../support/log.js';
import { clientOf } from '../support/proxied.js';
import type { RancherRole } from '../support/rancher-users.js';
import { jsonClient } from '../support/sandbox.js';

/** Takes the downstream cluster's agent away and brings it back. */
export interface Agent {
  stop(id: string): Promise<unknown>;
  start(id: string): Promise<unknown>;
}

/** Gives the token of a user who has only that role in the downstream cluster, if there is such a user. */
export type Users = (role: RancherRole) => Promise<string | undefined>;

export const newName = () => `kdevproxy-test-${randomBytes(4).toString('hex')}`;

/** The Rancher of a kubeconfig's current context, whether real or the sandbox's. It is used only over HTTP. */
export async function rancherIn(kubeconfig: string, agent: Agent | undefined, tokenOf: Users) {
  const remote = (await resolveRemotes({ kubeconfig })).remotes[0]!;
  const { root: rootPath, id = 'local' } = rancherRootOf(remote.basePath);
  const { credential, authorities } = await readSavedLogin(remote);
  const token = credential.authorization?.reveal().replace('Bearer ', '');
  if (id === 'local' || !token || remote.tls.insecure) {
    throw new Error(
      `The current context of ${kubeconfig} must be a downstream cluster, with an administrator's token and a trusted certificate.`,
    );
  }
  const root = remote.origin + rootPath;
  const server = `${root}/k8s/clusters/${id}`;
  const ca = authorities?.join('\n') as string;
  const clientAt = (url: string, login = token) => jsonClient({ url, ca, token: login });
  const [management, downstream] = [clientAt(root), clientAt(server)];

  const kubeconfigFor = (url = server, user: object = { token }) =>
    save(configFor(url, user, { 'certificate-authority-data': ca && btoa(ca) }));

  /** Creates an object that lasts until the test ends. */
  async function create(client: typeof management, collection: string, object: any) {
    const { status, body } = await client.create(collection, object);
    expect(status, JSON.stringify(body)).to.equal(201);
    afterTest(() => client.delete(`${collection}/${body.metadata?.name ?? body.id}`));
    return body;
  }

  return {
    root,
    id,
    server,
    ca,
    token,
    agent,
    tokenOf,
    name: (await management.get(`/v3/clusters/${id}`)).body.name as string,
    management,
    downstream,
    clientAt,
    kubeconfigFor,
    create,

    /** One of Rancher's own objects, to turn on what the sandbox, which has no such kinds, always allows. */
    async configure(collection: string, object: object) {
      const path = `/apis/management.cattle.io/v3/${collection}`;
      const { status } = await management.get(path);
      if (status !== 404)
        await create(management, path, { apiVersion: 'management.cattle.io/v3', ...object });
    },

    async newToken(
      fields: { clusterId?: string; ttl?: number } = {},
    ): Promise<{ id: string; token: string }> {
      return create(management, '/v3/tokens', { type: 'token', description: 'kdevproxy test', ...fields });
    },

    async proxy(options: ProxyOptions = {}) {
      const { lines: log, logger } = keptLog();
      const proxy = closeAfterTest(await startProxy({ kubeconfig: kubeconfigFor(), logger, ...options }));
      return {
        proxy,
        log,
        get api() {
          return clientOf(proxy.kubeconfigPath);
        },
      };
    },
  };
}

export type TestRancher = Awaited<ReturnType<typeof rancherIn>>;
