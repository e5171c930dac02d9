import { ignore } from '../base/ignore.js';
import type { KubeClient } from './client.js';
import { isSpelledAs, listResources } from './discovery.js';
import type { RequestInfo } from './request-info.js';

type Called = Pick<RequestInfo, 'group' | 'version' | 'resource' | 'subresource'>;

/** Calls wait for the answer. */
const LOOK_UP_MS = 5000;

/** The other spellings of one cluster's resources: singulars, kinds and short names. */
export class ResourceNames {
  readonly #client: KubeClient;
  readonly #known = new Map<string, readonly string[]>();
  readonly #lookUps = new Map<string, Promise<void>>();

  constructor(client: KubeClient) {
    this.#client = client;
  }

  /** In some version. It holds only for what has been learnt. */
  has({ group, resource }: Called): boolean {
    return this.#known.has(`${group}/${resource}`);
  }

  /** Asks discovery, unless the resource is known. One that is not found may yet be installed. */
  async learn({ group, version, resource }: Called): Promise<void> {
    if (!resource || this.#known.has(`${group}/${resource}`)) return;
    const api = `${group}/${version}`;
    const lookUp =
      this.#lookUps.get(api) ??
      listResources(this.#client, group, version, { timeoutMs: LOOK_UP_MS })
        .then((all) => all.forEach(({ name, otherNames }) => this.#known.set(`${group}/${name}`, otherNames)))
        .catch(ignore)
        .finally(() => this.#lookUps.delete(api));
    this.#lookUps.set(api, lookUp);
    await lookUp;
  }

  /** `spelling` is any that kubectl takes. It covers every subresource, unless one follows a slash. */
  isNamed({ group, version, resource, subresource }: Called, spelling: string): boolean {
    const [name = '', part = subresource] = spelling.split('/');
    const otherNames = this.#known.get(`${group}/${resource}`) ?? [];
    return part === subresource && isSpelledAs({ group, version, name: resource, otherNames }, name);
  }
}
