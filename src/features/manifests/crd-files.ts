import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import type { Manifest } from '../../base/files/manifests.js';
import { isMapping } from '../../base/mapping.js';
import { withoutServersFields } from '../../kube/apply.js';
import { CRD_KIND, CrdSpec } from '../../kube/crd.js';
import { ClientConfig } from '../../kube/webhooks.js';
import { invalidManifest, misspeltKind, nameOf } from './manifest.js';

const Strings = v.nullish(v.record(v.string(), v.string()), {});

export const CrdMetadata = v.looseObject({ name: v.string(), labels: Strings, annotations: Strings });

export const WebhookConversion = v.looseObject({
  strategy: v.literal('Webhook'),
  webhook: v.looseObject({ clientConfig: ClientConfig }),
});
export type Conversion = v.InferOutput<typeof WebhookConversion>;

const CrdFile = v.strictObject({
  apiVersion: v.literal('apiextensions.k8s.io/v1'),
  kind: v.string(),
  metadata: v.pipe(CrdMetadata, v.transform(withoutServersFields)),
  spec: CrdSpec,
  status: v.optional(v.unknown()),
});

export interface Crd {
  readonly file: string;
  readonly object: Omit<v.InferOutput<typeof CrdFile>, 'status'>;
  /** The conversion that the CRD gets from another file when it is deployed. */
  readonly patched?: { readonly file: string; readonly conversion: Conversion };
}

const Grouped = v.object({ apiVersion: CrdFile.entries.apiVersion, spec: v.object({ group: v.string() }) });

function parseCrd({ file, object }: Manifest): Crd {
  const parsed = v.safeParse(CrdFile, object);
  if (!parsed.success)
    throw invalidManifest(file, 'CRD', parsed.issues, 'Give whole CRDs, such as those in config/crd/bases.');
  const { status: _, ...rest } = parsed.output;
  return { file, object: rest };
}

/** Other kinds are passed over, and so are patches and v1beta1 copies of a CRD that is there in whole. */
export function crdsAmong(all: readonly Manifest[]): Crd[] {
  const isWhole = ({ object }: Manifest) => v.is(Grouped, object);
  const misspelt = all.find((each) => isWhole(each) && each.object.kind !== CRD_KIND);
  if (misspelt) throw misspeltKind(misspelt, CRD_KIND);
  const manifests = all.filter(({ object }) => object.kind === CRD_KIND);
  const wholeNames = new Set(manifests.filter(isWhole).map(nameOf));
  const byName = new Map<string, Crd>();
  for (const crd of manifests
    .filter((each) => isWhole(each) || !wholeNames.has(nameOf(each)))
    .map(parseCrd)) {
    const { name } = crd.object.metadata;
    const other = byName.get(name);
    if (other && differ(other.object.spec, crd.object.spec)) {
      throw new KdevproxyError(
        'INVALID_FILE',
        `the CRD ${name} is defined differently in ${other.file} and ${crd.file}`,
        {
          hint: 'Give --crds only one of them.',
        },
      );
    }
    byName.set(name, crd);
  }
  return [...byName.values()];
}

/** Their values are the user's data, where `false` and `""` mean something. */
const VERBATIM = new Set(['default', 'enum', 'example']);
/** Here `false` is not the same as saying nothing. */
const KEEPS_FALSE = new Set(['additionalProperties', 'additionalItems']);

/** The server leaves empty values out. */
function isLeftOut(key: string, item: unknown): boolean {
  if (item === null || item === undefined) return true;
  if (VERBATIM.has(key) || KEEPS_FALSE.has(key)) return false;
  if (Array.isArray(item)) return item.length === 0;
  return item === false || item === '' || (key === 'properties' && isDeepStrictEqual(item, {}));
}

/** It walks both and copies neither, since a schema can have megabytes. */
function isSame(one: unknown, other: unknown, parentKey = ''): boolean {
  if (one === other) return true;
  // Outside the user's data, as in `maximum`, the server keeps floating-point numbers.
  if (typeof one === 'bigint' || typeof other === 'bigint') return Number(one) === Number(other);
  if (Array.isArray(one) && Array.isArray(other))
    return one.length === other.length && one.every((item, index) => isSame(item, other[index]));
  if (!isMapping(one) || !isMapping(other)) return false;
  const agreeOn = (key: string) => {
    if (parentKey === 'properties') return isSame(one[key], other[key]);
    if (isLeftOut(key, one[key])) return isLeftOut(key, other[key]);
    return VERBATIM.has(key) ? isDeepStrictEqual(one[key], other[key]) : isSame(one[key], other[key], key);
  };
  return (
    Object.keys(one).every(agreeOn) &&
    Object.keys(other).every((key) => Object.hasOwn(one, key) || agreeOn(key))
  );
}

function comparable(spec: CrdSpec): unknown {
  const { kind } = spec.names;
  const { conversion } = spec;
  return {
    ...spec,
    names: {
      ...spec.names,
      singular: spec.names['singular'] || kind.toLowerCase(),
      listKind: spec.names['listKind'] || `${kind}List`,
    },
    // Where the webhook lives is the deployment's business, and no part of the schema.
    conversion: v.is(WebhookConversion, conversion) ? { ...conversion.webhook, clientConfig: null } : null,
  };
}

/** Whether two specs say different things, once the server's defaults are filled in. */
export function differ(one: CrdSpec, other: CrdSpec): boolean {
  return !isSame(comparable(one), comparable(other));
}
