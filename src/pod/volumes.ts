import { posix } from 'node:path';
import { fieldValue } from './fields.js';
import type { SourceKind, Sources } from './sources.js';
import type { Keys, Projection, Volume } from './spec.js';
import { expand, type Origin, type Variables } from './variables.js';

const DEFAULT_MODE = 0o644;
/** The cluster's CA, which every namespace has. The child must trust the proxy's in its place. */
const ROOT_CA = 'kube-root-ca.crt';

/** What only a proxy that listens can fill in. */
export type LocalContent = 'token' | 'ca';

export interface PodFile {
  /** Within its mount. Empty if the mount is this one file. */
  readonly path: string;
  readonly content: Buffer | LocalContent;
  readonly mode: number;
}

export interface Mount {
  /** Absolute, as in the pod. */
  readonly path: string;
  readonly files: readonly PodFile[];
  readonly isWritable: boolean;
}

export type Draft = Omit<PodFile, 'mode'> & { readonly mode?: number | undefined };

/** The files of a Secret that the cluster cannot give, if we make them. */
export type Substitute = (
  secretName: string,
  mountPath: string,
  from: Sources,
) => Promise<Draft[] | undefined>;

const kindOf = (source: object) => Object.keys(source).find((key) => key !== 'name');

async function fromKeys(kind: SourceKind, keys: Keys, user: string, { sources }: Origin): Promise<Draft[]> {
  const isRootCa = kind === 'ConfigMap' && keys.name === ROOT_CA;
  const files: ReadonlyMap<string, PodFile['content']> | undefined = isRootCa
    ? new Map([['ca.crt', 'ca']])
    : (await sources.get(kind, keys, user))?.files;
  if (keys.items.length === 0) return [...(files ?? [])].map(([path, content]) => ({ path, content }));
  return keys.items.flatMap(({ key, path, mode }) => {
    const content = files?.get(key);
    if (files && !content && !keys.optional) sources.lacksKey(kind, keys.name, key, user);
    return content ? [{ path, content, mode }] : [];
  });
}

async function project(source: Projection, user: string, origin: Origin): Promise<Draft[]> {
  const { configMap, secret, downwardAPI, serviceAccountToken } = source;
  if (configMap) return fromKeys('ConfigMap', configMap, user, origin);
  if (secret) return fromKeys('Secret', secret, user, origin);
  if (downwardAPI) {
    return downwardAPI.items.map((item) => {
      const text = fieldValue(item, origin.pod, origin.container) ?? '';
      return { path: item.path, content: Buffer.from(text), mode: item.mode };
    });
  }
  if (!serviceAccountToken) {
    origin.warn(`${user} lacks its ${kindOf(source)}, which kdevproxy cannot give`);
    return [];
  }
  const { path, audience } = serviceAccountToken;
  if (audience) origin.warn(`${user} holds the proxy's own token, which ${audience} will not accept`);
  return [{ path, content: 'token' }];
}

/** Nothing for a kind of volume that we cannot give. */
async function filesOf(volume: Volume, origin: Origin): Promise<Draft[] | undefined> {
  const { configMap, secret, downwardAPI, projected, emptyDir } = volume;
  if (emptyDir) return [];
  if (!(configMap ?? secret ?? downwardAPI ?? projected)) return undefined;
  const parts = projected?.sources ?? [
    { configMap, downwardAPI, secret: secret && { ...secret, name: secret.secretName } },
  ];
  return (await Promise.all(parts.map((part) => project(part, `the volume ${volume.name}`, origin)))).flat();
}

const absolute = (path: string) => posix.resolve('/', path);

/** The container's volumes, each cut down to its `subPath`. */
export async function mountsOf(
  origin: Origin,
  variables: Variables,
  substitute: Substitute,
): Promise<Mount[]> {
  const { pod, container, sources, warn } = origin;
  const mounts = container.volumeMounts.map(async ({ name, mountPath, subPath, subPathExpr }) => {
    const volume = pod.spec.volumes.find((each) => each.name === name) ?? { name };
    const { configMap, secret, downwardAPI, projected, emptyDir } = volume;
    const drafts =
      (secret && (await substitute(secret.secretName, mountPath, sources))) ??
      (await filesOf(volume, origin));
    if (!drafts) {
      warn(
        `the volume ${name} (${kindOf(volume) ?? 'volumeClaimTemplate'}) at ${mountPath} is left out: kdevproxy cannot give that kind`,
      );
      return [];
    }
    const { defaultMode = DEFAULT_MODE } = configMap ?? secret ?? downwardAPI ?? projected ?? {};
    const top = absolute(subPath || expand(subPathExpr, variables));
    const files = drafts
      .map(({ path, content, mode = defaultMode }) => ({
        path: posix.relative(top, absolute(path)),
        content,
        mode,
      }))
      .filter(({ path }) => path.split('/')[0] !== '..');
    return [{ path: absolute(mountPath), files, isWritable: emptyDir !== undefined }];
  });
  return (await Promise.all(mounts)).flat();
}
