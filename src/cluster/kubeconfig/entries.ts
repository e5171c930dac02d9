import { dirname, resolve } from 'node:path';
import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import { isMapping } from '../../base/mapping.js';
import { didYouMean } from '../../base/options/suggest.js';
import { Secret } from '../../base/secret.js';
import type { Entry } from './load.js';
import type { PemSource, Typo } from './remote.js';

// Every schema has a message of ours, because valibot's own would quote the value.
const Word = v.string('must be text, so put it in quotes');
const MAPPING = 'must be a mapping';

/** As in Go, null and the empty string both mean that a field is not set. */
const Text = v.pipe(
  v.nullish(Word, ''),
  v.transform((text) => text || undefined),
);

const YES = /^(y|yes|on)$/i;
const NO = /^(n|no|off)$/i;

/** kubectl reads YAML 1.1, which has more words for true and false. */
const Flag = v.pipe(
  v.nullish(v.unknown(), false),
  v.transform((value) =>
    typeof value !== 'string' ? value : YES.test(value) || (NO.test(value) ? false : value),
  ),
  v.boolean('must be true or false'),
);

const listOf = <T extends v.GenericSchema>(item: T) => v.nullish(v.array(item, 'must be a list'), []);

const ContextFields = v.object({ cluster: Text, user: Text, namespace: Text }, MAPPING);

const ClusterFields = v.object(
  {
    server: Text,
    'tls-server-name': Text,
    'insecure-skip-tls-verify': Flag,
    'certificate-authority': Text,
    'certificate-authority-data': Text,
    'proxy-url': Text,
    'disable-compression': Flag,
    extensions: listOf(v.object({ name: Text, extension: v.optional(v.unknown()) }, MAPPING)),
  },
  MAPPING,
);

const ExecFields = v.object(
  {
    apiVersion: Text,
    command: Text,
    args: listOf(v.nullish(Word, '')),
    env: listOf(v.object({ name: Text, value: Text }, MAPPING)),
    installHint: Text,
    provideClusterInfo: Flag,
    interactiveMode: Text,
  },
  MAPPING,
);

const ProviderFields = v.object(
  { name: Text, config: v.nullish(v.record(Word, Text, MAPPING), {}) },
  MAPPING,
);

const UserFields = v.object(
  {
    token: Text,
    tokenFile: Text,
    username: Text,
    password: Text,
    'client-certificate': Text,
    'client-certificate-data': Text,
    'client-key': Text,
    'client-key-data': Text,
    as: Text,
    'as-uid': Text,
    'as-groups': listOf(Word),
    'as-user-extra': v.nullish(v.record(Word, listOf(Word), MAPPING), {}),
    exec: v.nullish(ExecFields),
    'auth-provider': v.nullish(ProviderFields),
  },
  MAPPING,
);

/** An entry's checked fields. Without an entry every field is unset, and flags have to fill in. */
export class Section<Fields> {
  readonly entry: Entry | undefined;
  readonly fields: Fields;
  readonly #keys: readonly string[];

  constructor(schema: v.GenericSchema<unknown, Fields> & { entries: object }, entry: Entry | undefined) {
    this.#keys = [...Object.keys(schema.entries), 'extensions'];
    this.entry = entry;
    if (entry?.ambiguous) throw this.invalid('is defined twice', 'Remove or rename one of the two.');
    const parsed = v.safeParse(schema, entry?.value ?? {});
    if (!parsed.success) {
      const [issue] = parsed.issues;
      throw this.invalid(`is broken: "${v.getDotPath(issue) ?? entry?.kind}" ${issue.message}`);
    }
    this.fields = parsed.output;
  }

  get place(): string {
    const { entry } = this;
    return entry ? `the ${entry.kind} "${entry.name}" in ${entry.file}` : 'the command line';
  }

  /** A key that is like none of ours is left out: it could be a secret that has lost its own key. */
  get typos(): Typo[] {
    if (!this.entry || !isMapping(this.entry.value)) return [];
    const { kind, name, file, value } = this.entry;
    return Object.keys(value)
      .filter((key) => !this.#keys.includes(key))
      .map((key) => ({ kind, name, file, key, hint: didYouMean(key, this.#keys, '') }))
      .filter(({ hint }) => hint);
  }

  invalid(problem: string, hint = 'Correct it, or download the kubeconfig again.'): KdevproxyError {
    return new KdevproxyError('INVALID_KUBECONFIG', `${this.place} ${problem}`, { hint });
  }

  /** Paths are relative to the file that has the entry. */
  path(relative: string): string {
    return resolve(dirname(this.entry?.file ?? ''), relative);
  }

  /** The pair of fields `name` and `name-data`. */
  pem(name: string, file: string | undefined, base64: string | undefined): PemSource | undefined {
    if (file && base64) throw this.invalid(`has both ${name} and ${name}-data`, 'Remove one of the two.');
    // An error about the path would print a private key.
    if (file && /^\s*(-----BEGIN|LS0tLS1CRUdJTi)/.test(file))
      throw this.invalid(`has PEM in ${name}, which takes a path`, `Put it in ${name}-data, in base64.`);
    if (!base64) return file ? { file: this.path(file) } : undefined;
    if (!/^[A-Za-z0-9+/=\s]+$/.test(base64) || /^(REDACTED|DATA\+OMITTED)$/.test(base64)) {
      throw this.invalid(
        `has a ${name}-data that is not PEM in base64`,
        'Download the kubeconfig again. To copy one with kubectl, use `kubectl config view --raw`.',
      );
    }
    return {
      data: new Secret(Buffer.from(base64, 'base64').toString()),
      place: `${name}-data of ${this.place}`,
    };
  }
}

export const readContext = (entry: Entry | undefined) => new Section(ContextFields, entry);
export const readCluster = (entry: Entry | undefined) => new Section(ClusterFields, entry);
export const readUser = (entry: Entry | undefined) => new Section(UserFields, entry);

export type ClusterSection = ReturnType<typeof readCluster>;
export type UserSection = ReturnType<typeof readUser>;
