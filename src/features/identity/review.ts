import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import type { Impersonation } from '../../cluster/kubeconfig/remote.js';
import { namesMissingAccount } from '../../cluster/rancher/answers.js';
import type { KubeClient } from '../../kube/client.js';
import { accountOf, groupsOf } from './wanted.js';

const Strings = v.nullish(v.array(v.string()), []);
const Review = v.object({
  status: v.object({
    userInfo: v.object({
      username: v.string(),
      uid: v.optional(v.string()),
      groups: Strings,
      extra: v.nullish(v.record(v.string(), Strings), {}),
    }),
  }),
});
type UserInfo = v.InferOutput<typeof Review>['status']['userInfo'];

/** Groups that come with any login, at the API server or at Rancher. */
const IMPLIED_GROUPS = ['system:authenticated', 'system:unauthenticated', 'system:cattle:authenticated'];

export const NO_SUCH_ACCOUNT = 'the service account does not exist';

function difference(wanted: Impersonation, seen: UserInfo): string | undefined {
  if (seen.username !== wanted.user) return `the server sees the user ${seen.username}`;
  if (wanted.uid && seen.uid !== wanted.uid) return `the server does not see the UID ${wanted.uid}`;
  const absent = wanted.groups.find((group) => !seen.groups.includes(group));
  if (absent !== undefined) return `the server does not see the group ${absent}`;

  // With the developer's own user name, only the groups show that the headers were dropped.
  const account = accountOf(wanted.user);
  const expected = [...wanted.groups, ...IMPLIED_GROUPS, ...(account ? groupsOf(account) : [])];
  const surplus = seen.groups.find((group) => !expected.includes(group));
  if (surplus !== undefined) return `the server adds the group ${surplus}`;

  const lost = Object.entries(wanted.extra).find(([key, values]) =>
    values.some((value) => !seen.extra[key]?.includes(value)),
  );
  return lost && `the server does not see the extra field ${lost[0]}`;
}

/**
 * Asks the server who `client` is, and says why that is not `wanted`, if it is not. An outage is no
 * answer to that question, and rejects.
 */
export async function whyNotIdentity(client: KubeClient, wanted: Impersonation): Promise<string | undefined> {
  for (const version of ['v1', 'v1beta1']) {
    const apiVersion = `authentication.k8s.io/${version}`;
    const body = { apiVersion, kind: 'SelfSubjectReview' };
    try {
      const { status } = await client.json('POST', `/apis/${apiVersion}/selfsubjectreviews`, Review, {
        body,
      });
      return difference(wanted, status.userInfo);
    } catch (error) {
      if (!(error instanceof KdevproxyError) || !error.status) throw error;
      if (error.status === 500 && namesMissingAccount(error.message)) return NO_SUCH_ACCOUNT;
      if (error.status >= 429) throw error;
      // A user who may not ask, such as system:anonymous, is named in the refusal.
      if (error.message.includes(`User ${JSON.stringify(wanted.user)} cannot create`)) return undefined;
      if (error.status !== 404) return error.message;
    }
  }
  return 'the server has no SelfSubjectReview, which came with Kubernetes 1.27, to tell who is calling';
}
