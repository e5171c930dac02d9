import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { parseExactJson } from '../../base/files/yaml-json.js';
import { decompressed } from '../../kube/body.js';
import { apiError, type KubeClient } from '../../kube/client.js';
import { protobuf } from '../../kube/codec/protobuf.js';
import { codecOf } from '../../kube/codec/watch.js';
import { collectionPath } from '../../kube/discovery.js';
import type { RequestInfo } from '../../kube/request-info.js';
import type { Exchange } from '../calls/observation.js';

/** A write may be waiting for the read. */
const READ_TIMEOUT_MS = 3000;

const KubeObject = v.looseObject({
  kind: v.optional(v.string()),
  metadata: v.looseObject({ resourceVersion: v.optional(v.string()) }),
});
const OneObject = v.object({ items: v.strictTuple([KubeObject]) });

/** An object without its kind and apiVersion. The items of a list lack these, and they never change. */
export type Stored = Pick<v.InferOutput<typeof KubeObject>, 'metadata'>;

type Address = Pick<RequestInfo, 'group' | 'version' | 'resource' | 'namespace' | 'name'>;

const withoutType = ({
  kind: _kind,
  apiVersion: _apiVersion,
  ...fields
}: v.InferOutput<typeof KubeObject>): Stored => fields;

/** Answers that describe an object without being it. */
const VIEWS = new Set(['Scale', 'Table', 'PartialObjectMetadata', 'Status']);

export interface Answered {
  /** The object as it was stored, if the answer has it as JSON. */
  readonly object?: Stored | undefined;
  /** Its scale, if the answer is that. */
  readonly scale?: Stored | undefined;
  /** Empty if it is not known. */
  readonly version: string;
  readonly size: number;
}

export function readAnswer({ response, bytes }: Exchange): Answered {
  const parsed = (): Answered => {
    const plain = decompressed(response!, bytes!);
    const size = plain.length;
    if (codecOf(response!.headers) === protobuf)
      return { version: protobuf.readItem(plain).resourceVersion, size };
    const answer = v.parse(KubeObject, parseExactJson(plain));
    return {
      object: VIEWS.has(answer.kind ?? '') ? undefined : withoutType(answer),
      scale: answer.kind === 'Scale' ? withoutType(answer) : undefined,
      version: answer.metadata.resourceVersion ?? '',
      size,
    };
  };
  return attempt(parsed) ?? { version: '', size: 0 };
}

const collectionOf = ({ group, version, resource, namespace }: Address) =>
  collectionPath(group, version, resource, resource === 'namespaces' ? '' : namespace);

async function read(client: KubeClient, target: string): Promise<unknown> {
  const answer = await client.send('GET', target, { timeoutMs: READ_TIMEOUT_MS });
  if (answer.status !== 200) throw apiError(`GET ${target}`, answer);
  return parseExactJson(answer.body);
}

/** The object as it was at a resource version. Only a list can ask for that. */
export async function readAt(client: KubeClient, address: Address, resourceVersion: string): Promise<Stored> {
  const fieldSelector = `metadata.name=${address.name}`;
  const query = new URLSearchParams({ fieldSelector, resourceVersion, resourceVersionMatch: 'Exact' });
  return withoutType(
    v.parse(OneObject, await read(client, `${collectionOf(address)}?${query.toString()}`)).items[0],
  );
}

/** The object as it is now, or else its scale. */
export async function readNow(
  client: KubeClient,
  address: Address,
  part: '' | '/scale' = '',
): Promise<Stored> {
  const path = `${collectionOf(address)}/${encodeURIComponent(address.name)}${part}`;
  return withoutType(v.parse(KubeObject, await read(client, path)));
}
