import { KdevproxyError } from '../../base/errors.js';
import { accountOf, groupsOf, reviewSelf, type UserInfo } from '../../cluster/accounts.js';
import type { Impersonation } from '../../cluster/kubeconfig/remote.js';
import { namesMissingAccount } from '../../cluster/rancher/answers.js';
import type { KubeClient } from '../../kube/client.js';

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
  const expected = [...wanted.groups, ...IMPLIED_GROUPS, ...(account ? groupsOf(account.namespace) : [])];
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
    try {
      return difference(wanted, await reviewSelf(client, version));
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
