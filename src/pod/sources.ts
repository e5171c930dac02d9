import * as v from 'valibot';
import { KdevproxyError } from '../base/errors.js';
import { ignore } from '../base/ignore.js';
import type { KubeClient } from '../kube/client.js';
import { ifForbidden } from '../kube/refusals.js';
import type { Reference } from './spec.js';

export type SourceKind = 'ConfigMap' | 'Secret';

export interface Source {
  /** What variables can take. A ConfigMap's `binaryData` is for volumes alone. */
  readonly data: ReadonlyMap<string, Buffer>;
  readonly files: ReadonlyMap<string, Buffer>;
}

const Data = v.nullish(
  v.custom<Record<string, string>>((data) => v.is(v.record(v.string(), v.string()), data)),
  {},
);
const Stored = v.object({ data: Data, binaryData: Data });

const decoded = (data: Record<string, string>, encoding: BufferEncoding) =>
  Object.entries(data).map(([key, value]) => [key, Buffer.from(value, encoding)] as const);

/** One launch's view of a namespace's ConfigMaps and Secrets. Each is fetched once. */
export class Sources {
  readonly #client: KubeClient;
  readonly #namespace: string;
  readonly #onMissing: ((what: string) => void) | undefined;
  readonly #fetched = new Map<string, Promise<Source | undefined>>();
  readonly #used = new Map<string, readonly [SourceKind, string]>();

  /**
   * What `earlier` used is fetched at once, so that a restart waits for one round trip only.
   * With `onMissing`, what a Pod could not start without is told of and left out.
   */
  constructor(client: KubeClient, namespace: string, earlier?: Sources, onMissing?: (what: string) => void) {
    this.#onMissing = onMissing;
    this.#client = client;
    this.#namespace = namespace;
    for (const [kind, name] of earlier ? earlier.#used.values() : []) this.#fetch(kind, name).catch(ignore);
  }

  /** Nothing if it is missing and optional. `user` says what needs it. */
  async get(kind: SourceKind, { name, optional }: Reference, user: string): Promise<Source | undefined> {
    this.#used.set(`${kind}/${name}`, [kind, name]);
    const what = `the ${kind} ${this.#namespace}/${name}, which ${user} needs`;
    const hint = 'Ask for that right. A single variable can also be given with -e.';
    const source = await this.#fetch(kind, name).catch(ifForbidden(`read ${what}`, hint));
    if (!source && !optional) this.#lacks(`${what}, does not exist`, 'Create it');
    return source;
  }

  lacksKey(kind: SourceKind, name: string, key: string, user: string): void {
    this.#lacks(
      `the ${kind} ${this.#namespace}/${name} has no key ${JSON.stringify(key)}, which ${user} needs`,
      'Add it',
    );
  }

  #lacks(message: string, remedy: string): void {
    if (this.#onMissing) return this.#onMissing(message);
    throw new KdevproxyError('API_ERROR', message, {
      hint: `${remedy}: the Pod could not start without it either.`,
    });
  }

  #fetch(kind: SourceKind, name: string): Promise<Source | undefined> {
    const path = `/api/v1/namespaces/${this.#namespace}/${kind.toLowerCase()}s/${encodeURIComponent(name)}`;
    const fetched =
      this.#fetched.get(path) ??
      this.#client.find(path, Stored).then((stored) => {
        if (!stored) return undefined;
        const data = decoded(stored.data, kind === 'Secret' ? 'base64' : 'utf8');
        return { data: new Map(data), files: new Map([...data, ...decoded(stored.binaryData, 'base64')]) };
      });
    this.#fetched.set(path, fetched);
    return fetched;
  }
}
