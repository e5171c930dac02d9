import * as v from 'valibot';
import { parseExactJson, yamlSafeJson } from '../base/files/yaml-json.js';
import { Turns } from '../base/turns.js';
import type { Answer, KubeClient } from '../kube/client.js';
import { HOLD_MS } from './new-kinds.js';
import type { Store, Stored } from './store.js';

/** Below this, a CRD is served within a few ms either way. */
export const LARGE_CRD_BYTES = 50_000;

const Names = v.looseObject({
  plural: v.string(),
  kind: v.string(),
  singular: v.optional(v.string()),
  listKind: v.optional(v.string()),
  shortNames: v.optional(v.array(v.string()), []),
});
const Crd = v.looseObject({
  metadata: v.looseObject({ name: v.string() }),
  spec: v.looseObject({ group: v.string(), names: v.unknown() }),
  status: v.looseObject({ acceptedNames: v.unknown() }),
});
type Crd = v.InferOutput<typeof Crd>;

/** Those that it has, and those that it asks for. */
const namesOf = ({ spec, status }: Crd): string[] =>
  [spec.names, status.acceptedNames]
    .map((names) => v.parse(Names, names))
    .flatMap(({ plural, singular, shortNames, kind, listKind }) => [
      plural,
      singular,
      ...shortNames,
      kind,
      listKind,
    ])
    .flatMap((name) => name || []);

/** With the status that the server's controllers would give it, and old enough that no create is held. */
function established(crd: Crd): Crd {
  const met = { status: 'True', lastTransitionTime: new Date(Date.now() - HOLD_MS).toISOString() };
  const conditions = [
    { ...met, type: 'NamesAccepted', reason: 'NoConflicts', message: 'no conflicts found' },
    {
      ...met,
      type: 'Established',
      reason: 'InitialNamesAccepted',
      message: 'the initial names have been accepted',
    },
  ];
  return { ...crd, status: { ...crd.status, acceptedNames: crd.spec.names, conditions } };
}

/**
 * The API server writes a new CRD's status twice, and each time decodes, copies and encodes the whole schema many
 * times over. That is two thirds of its work. So it only checks and completes the CRD, in a dry run, and we store the
 * result as established. Whatever is out of the ordinary, such as a name that is taken, is left to a real create.
 */
export class LargeCrds {
  readonly #folder: string;
  readonly #turns = new Turns();
  /** By revision in etcd. */
  readonly #names = new Map<number, string[]>();

  constructor(
    private readonly client: KubeClient,
    private readonly store: Store,
    etcdPrefix: string,
  ) {
    this.#folder = `${etcdPrefix}/apiextensions.k8s.io/customresourcedefinitions`;
  }

  /** `target` has a query. */
  async create(target: string, bytes: Buffer): Promise<Answer> {
    const body = parseExactJson(bytes);
    const checked = await this.client.send('POST', `${target}&dryRun=All`, { body });
    if (checked.status !== 201) return checked;
    const isStored = await this.#turns.take(() => this.#store(checked.body)).catch(() => false);
    return isStored ? checked : this.client.send('POST', target, { body });
  }

  async #store(json: Buffer): Promise<boolean> {
    const crd = v.parse(Crd, parseExactJson(json));
    const names = namesOf(crd);
    for (const other of await this.store.list(this.#folder, { withValues: false })) {
      if (!other.key.endsWith(`.${crd.spec.group}`)) continue;
      if ((await this.#namesIn(other)).some((name) => names.includes(name))) return false;
    }
    const value = Buffer.from(yamlSafeJson(established(crd))).toString('base64');
    const revision = await this.store.add({ key: `${this.#folder}/${crd.metadata.name}`, value });
    if (revision) this.#names.set(revision, names);
    return !!revision;
  }

  async #namesIn({ key, mod_revision: revision }: Stored): Promise<string[]> {
    if (!this.#names.has(revision)) {
      const { value = '' } = (await this.store.get(key)) ?? {};
      this.#names.set(revision, namesOf(v.parse(Crd, parseExactJson(Buffer.from(value, 'base64')))));
    }
    return this.#names.get(revision)!;
  }
}
