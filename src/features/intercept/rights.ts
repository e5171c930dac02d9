import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import type { Relays } from './relays.js';

/** By `RESOURCE[/SUBRESOURCE][.GROUP]`. */
export type Rights = Readonly<Record<string, readonly string[]>>;

export const RELAY_RIGHTS: Rights = {
  'deployments.apps': ['get', 'list', 'watch', 'create', 'patch', 'delete'],
  pods: ['list', 'watch'],
  'pods/portforward': ['create'],
  services: ['create'],
};

const REVIEWS = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
const Review = v.object({ status: v.object({ allowed: v.boolean() }) });

/** All at once and before the first write, since a right that is missed only at the end would leave a change behind. */
export async function checkRights(
  relays: Relays,
  inNamespace: Rights,
  inCluster: Rights = {},
): Promise<void> {
  const { client, cluster, namespace, deployments } = relays;
  const blocked = cluster.whyBlocked('POST', deployments);
  if (blocked) throw new KdevproxyError('GUARD_REFUSED', `cannot intercept: ${blocked}`);

  const lacking = (rights: Rights, scope?: string) =>
    Object.entries(rights).map(async ([name, verbs]) => {
      const [, resource, subresource, group = ''] = /^(\w+)(?:\/(\w+))?(?:\.(.+))?$/.exec(name)!;
      const reviews = verbs.map((verb) => {
        const resourceAttributes = { namespace: scope, group, resource, subresource, verb };
        return client.json('POST', REVIEWS, Review, { body: { spec: { resourceAttributes } } });
      });
      const answers = await Promise.all(reviews);
      const refused = verbs.filter((_, index) => !answers[index]!.status.allowed);
      return refused.length > 0 ? [`${refused.join(', ')} ${name}${scope ? ` in ${scope}` : ''}`] : [];
    });
  const missing = (await Promise.all([...lacking(inNamespace, namespace), ...lacking(inCluster)])).flat();
  if (missing.length === 0) return;
  throw new KdevproxyError('API_ERROR', `--intercept needs rights that you lack: ${missing.join('; ')}`, {
    hint: 'Ask for them, or leave out --intercept.',
    status: 403,
  });
}
