import * as v from 'valibot';
import type { KubeClient } from '../kube/client.js';
import { splitName } from './names.js';

export interface ServiceAccount {
  readonly namespace: string;
  readonly name: string;
}

const USER_PREFIX = 'system:serviceaccount:';
const Strings = v.nullish(v.array(v.string()), []);
const UserInfo = v.object({
  username: v.string(),
  uid: v.optional(v.string()),
  groups: Strings,
  extra: v.nullish(v.record(v.string(), Strings), {}),
});
const Review = v.object({ status: v.object({ userInfo: UserInfo }) });
export type UserInfo = v.InferOutput<typeof UserInfo>;

/** `NAMESPACE/NAME`, or the same with a colon. */
export function parseAccount(text: string): ServiceAccount | undefined {
  const { namespace, name } = splitName(text.replace(':', '/')) ?? {};
  return namespace && name ? { namespace, name } : undefined;
}

/** The service account that a user name stands for, if it does. */
export const accountOf = (user: string): ServiceAccount | undefined =>
  user.startsWith(USER_PREFIX) ? parseAccount(user.slice(USER_PREFIX.length)) : undefined;

export const userOf = ({ namespace, name }: ServiceAccount): string => `${USER_PREFIX}${namespace}:${name}`;

export const groupsOf = (namespace: string): string[] => [
  'system:serviceaccounts',
  `system:serviceaccounts:${namespace}`,
];

/** Who the server takes `client` for. */
export async function reviewSelf(client: KubeClient, version = 'v1'): Promise<UserInfo> {
  const body = { apiVersion: `authentication.k8s.io/${version}`, kind: 'SelfSubjectReview' };
  const review = await client.json('POST', `/apis/${body.apiVersion}/selfsubjectreviews`, Review, { body });
  return review.status.userInfo;
}
