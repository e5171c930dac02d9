import { Agent, type IncomingMessage, request } from 'node:http';
import { json } from 'node:stream/consumers';
import * as v from 'valibot';

const PAGE_KEYS = 1000;
const MAX_IN_TRANSACTION = 128;

/** etcd's JSON gateway writes bytes in base64 and 64-bit numbers as text, and leaves out what is zero. */
const Revision = v.pipe(v.string(), v.transform(Number));
const Written = v.object({ header: v.object({ revision: Revision }) });
const Outcome = v.object({ ...Written.entries, succeeded: v.optional(v.boolean()) });
const Range = v.object({
  ...Written.entries,
  kvs: v.optional(
    v.array(
      v.object({
        key: v.pipe(v.string(), v.transform(atob)),
        value: v.optional(v.string(), ''),
        create_revision: Revision,
        mod_revision: Revision,
        lease: v.optional(v.string()),
      }),
    ),
    [],
  ),
  more: v.optional(v.boolean()),
});

type Entry = Pick<Stored, 'key' | 'value'>;
export type Stored = v.InferOutput<typeof Range>['kvs'][number];

/** The keys and values in the sandbox's etcd. Each write has a revision of its own, as watches expect. */
export class Store {
  readonly #socketPath: string;
  readonly #agent = new Agent({ keepAlive: true });

  constructor(socketPath: string) {
    this.#socketPath = socketPath;
  }

  /** All that lies under a folder at one moment, in the order of the keys. */
  async list(folder: string, { withValues }: { withValues: boolean }): Promise<Stored[]> {
    // "0" is the character that follows "/".
    const query = { range_end: btoa(`${folder}0`), keys_only: !withValues, limit: PAGE_KEYS };
    const all: Stored[] = [];
    let revision: number | undefined;
    for (let from = `${folder}/`; ; from = `${all.at(-1)!.key}\0`) {
      const { header, kvs, more } = await this.call(
        'kv/range',
        { ...query, revision, key: btoa(from) },
        Range,
      );
      revision ??= header.revision;
      all.push(...kvs);
      if (!more) return all;
    }
  }

  async get(key: string): Promise<Stored | undefined> {
    return (await this.call('kv/range', { key: btoa(key) }, Range)).kvs[0];
  }

  /** Gives the new revision. */
  async put({ key, value }: Entry): Promise<number> {
    return (await this.call('kv/put', { key: btoa(key), value }, Written)).header.revision;
  }

  /** Gives the new revision, or nothing if the key is taken. */
  async add({ key, value }: Entry): Promise<number | undefined> {
    const compare = [{ key: btoa(key), target: 'CREATE', create_revision: 0 }];
    const success = [{ request_put: { key: btoa(key), value } }];
    const { header, succeeded } = await this.call('kv/txn', { compare, success }, Outcome);
    return succeeded ? header.revision : undefined;
  }

  /** Only for a cluster whose API server has not started: many keys share a revision. */
  async putAll(entries: readonly Entry[]): Promise<void> {
    const puts = entries.map(({ key, value }) => ({ request_put: { key: btoa(key), value } }));
    while (puts.length > 0)
      await this.call('kv/txn', { success: puts.splice(0, MAX_IN_TRANSACTION) }, Written);
  }

  async delete(key: string): Promise<void> {
    await this.call('kv/deleterange', { key: btoa(key) }, Written);
  }

  close(): void {
    this.#agent.destroy();
  }

  /** Any call of etcd's JSON gateway. */
  async call<T>(name: string, body: object, schema: v.GenericSchema<unknown, T>): Promise<T> {
    const where = { socketPath: this.#socketPath, agent: this.#agent, path: `/v3/${name}` };
    const answer = await new Promise<IncomingMessage>((resolve, reject) => {
      request({ ...where, method: 'POST' }, resolve)
        .on('error', reject)
        .end(JSON.stringify(body));
    });
    const parsed = await json(answer);
    if (answer.statusCode !== 200) throw new Error(`etcd answered ${JSON.stringify(parsed)}`);
    return v.parse(schema, parsed);
  }
}
