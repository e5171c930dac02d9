import * as v from 'valibot';
import { decompressed } from '../../kube/body.js';
import type { Call } from '../../kube/call.js';
import type { KubeClient } from '../../kube/client.js';
import { mediaType } from '../../kube/headers.js';
import { parseProtobufObject, PROTOBUF } from '../../kube/protobuf.js';
import type { Exchange } from './observation.js';

const READ_TIMEOUT_MS = 5000;

/** In protobuf, an object has its metadata in field 1, and that has the resource version in field 6. */
const METADATA = 1;
const RESOURCE_VERSION = 6;

const KubeObject = v.looseObject({
  kind: v.optional(v.string()),
  metadata: v.looseObject({ resourceVersion: v.optional(v.string()) }),
});
const OneObject = v.object({ items: v.strictTuple([KubeObject]) });

/** Answers that describe an object without being it. */
const VIEWS = new Set(['Scale', 'Table', 'PartialObjectMetadata', 'Status']);

/** The items of a list lack these, and they never change. */
function withoutType({ kind: _kind, apiVersion: _apiVersion, ...fields }: v.InferOutput<typeof KubeObject>) {
  return fields;
}

export interface Answered {
  /** The object as it was stored, if the answer has it as JSON. */
  readonly object?: object | undefined;
  readonly resourceVersion?: string | undefined;
}

export function readAnswer({ response, bytes }: Exchange): Answered {
  if (!response || !bytes) return {};
  try {
    const plain = decompressed(response, bytes);
    if (mediaType(response.headers) === PROTOBUF)
      return {
        resourceVersion: parseProtobufObject(plain).object.message(METADATA).string(RESOURCE_VERSION),
      };
    const object = v.parse(KubeObject, JSON.parse(plain.toString()));
    const isView = VIEWS.has(object.kind ?? '');
    return isView ? { resourceVersion: object.metadata.resourceVersion } : { object: withoutType(object) };
  } catch {
    return {};
  }
}

function collectionPath({ group, version, resource, namespace }: Call): string {
  const scope = namespace && resource !== 'namespaces' ? ['namespaces', namespace] : [];
  const segments = [...(group ? ['apis', group] : ['api']), version, ...scope, resource];
  return `/${segments.map(encodeURIComponent).join('/')}`;
}

/**
 * The object as JSON. Only a list can ask for an exact version, which matters because a busy operator has
 * written again by now. A plain read serves where the list is refused.
 */
export async function readBack(client: KubeClient, call: Call, resourceVersion?: string): Promise<object> {
  const options = { timeoutMs: READ_TIMEOUT_MS };
  const collection = collectionPath(call);
  if (resourceVersion) {
    const fieldSelector = `metadata.name=${call.name}`;
    const query = new URLSearchParams({ fieldSelector, resourceVersion, resourceVersionMatch: 'Exact' });
    const list = await client
      .json('GET', `${collection}?${query.toString()}`, OneObject, options)
      .catch(() => undefined);
    if (list) return withoutType(list.items[0]);
  }
  return withoutType(
    await client.json('GET', `${collection}/${encodeURIComponent(call.name)}`, KubeObject, options),
  );
}
