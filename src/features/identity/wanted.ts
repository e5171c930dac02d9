import { invalidOption } from '../../base/errors.js';
import { listOf } from '../../base/options/options.js';
import { accountOf, groupsOf, parseAccount, type ServiceAccount, userOf } from '../../cluster/accounts.js';
import type { Impersonation } from '../../cluster/kubeconfig/remote.js';
import type { IdentityOptions } from './options.js';

function accountFlag({ serviceAccount, as }: IdentityOptions): ServiceAccount | undefined {
  if (serviceAccount === undefined || serviceAccount === false) return undefined;
  if (as !== undefined)
    throw invalidOption('--service-account and --as both name who to run as', 'Keep one.');
  const account = accountOf(serviceAccount) ?? parseAccount(serviceAccount);
  if (account) return account;
  throw invalidOption(
    `--service-account ${JSON.stringify(serviceAccount)} is not NAMESPACE/NAME`,
    'Give both, in lower case, as in my-system/my-controller.',
  );
}

export function checkIdentityFlags(options: IdentityOptions): void {
  accountFlag(options);
  const flags = { '--as': options.as, '--as-group': options.asGroup, '--as-uid': options.asUid };
  for (const [flag, values] of Object.entries(flags)) {
    // An unset shell variable must not turn into a run with the developer's rights.
    const bad = listOf(values).find((value) => !value.trim() || /\p{Cc}/u.test(value));
    if (bad === undefined) continue;
    throw invalidOption(
      `${flag} ${JSON.stringify(bad)} is empty or has a control character`,
      'Give a name, or leave the flag out.',
    );
  }
}

/** Who the child is to be. As with kubectl, each `--as` flag replaces one of the kubeconfig's fields. */
export function wantedIdentity(
  options: IdentityOptions,
  saved: Impersonation | undefined,
): Impersonation | undefined {
  const account = accountFlag(options);
  const groups = listOf(options.asGroup);
  if (account) {
    return {
      user: userOf(account),
      uid: options.asUid,
      // The server adds an account's own groups only when no group is named.
      groups: groups.length > 0 ? [...groupsOf(account.namespace), ...groups] : [],
      extra: {},
    };
  }
  const user = options.as ?? saved?.user;
  if (user !== undefined) {
    return {
      user,
      uid: options.asUid ?? saved?.uid,
      groups: groups.length > 0 ? groups : (saved?.groups ?? []),
      extra: saved?.extra ?? {},
    };
  }
  if (groups.length === 0 && options.asUid === undefined) return undefined;
  throw invalidOption('--as-group and --as-uid need a user', 'Add --as or --service-account.');
}
