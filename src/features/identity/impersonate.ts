import type { Impersonation } from '../../cluster/kubeconfig/remote.js';
import type { Layer } from '../../kube/handler.js';
import { withoutHeaders } from '../../kube/headers.js';

/** Header values travel as latin1, and Go reads their bytes as UTF-8. */
const onWire = (value: string) => Buffer.from(value).toString('latin1');

/** Header names lose their case and take few characters, so the server percent-decodes these. */
const escapeKey = (key: string) =>
  onWire(key).replace(/[^a-z0-9._-]/g, (byte) => `%${byte.charCodeAt(0).toString(16).padStart(2, '0')}`);

export function impersonate({ user, uid, groups, extra }: Impersonation): Layer {
  const headers = [
    ['Impersonate-User', user] as const,
    ...(uid ? [['Impersonate-Uid', uid] as const] : []),
    ...groups.map((group) => ['Impersonate-Group', group] as const),
    ...Object.entries(extra).flatMap(([key, values]) =>
      values.map((value) => [`Impersonate-Extra-${escapeKey(key)}`, value] as const),
    ),
  ].flatMap(([name, value]) => [name, onWire(value)]);
  return (next) => (request) => next({ ...request, headers: [...request.headers, ...headers] });
}

/** Removes the caller's own `Impersonate-*` headers. `onFirst` hears of the first call that had any. */
export function dropImpersonation(onFirst: () => void): Layer {
  let seen = false;
  return (next) => (request) => {
    const headers = withoutHeaders(request.headers, (name) => name.startsWith('impersonate-'));
    if (!seen && headers.length < request.headers.length) {
      seen = true;
      onFirst();
    }
    return next({ ...request, headers });
  };
}
