import { isInteger, isSafeNumber, parse } from 'lossless-json';
import * as v from 'valibot';
import { decompressed } from '../kube/body.js';
import type { Call } from '../kube/call.js';
import { apiError, type KubeClient } from '../kube/client.js';
import { mediaType } from '../kube/headers.js';
import { parseProtobufObject, PROTOBUF } from '../kube/protobuf.js';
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

/** Kubernetes' integers have 64 bits, and JavaScript's numbers 53. */
function parseExactly(bytes: Buffer): unknown {
  return parse(bytes.toString(), null, (text) =>
    isInteger(text) && !isSafeNumber(text) ? BigInt(text) : Number(text),
  );
}

/** Answers that describe an object without being it. */
const VIEWS = new Set(['Scale', 'Table', 'PartialObjectMetadata', 'Status']);

/** The items of a list lack these, and they never change. */
function withoutType({ kind: _kind, apiVersion: _apiVersion, ...fields }: v.InferOutput<typeof KubeObject>) {
  return fields;
}

export interface Answered {
  /** The object as it was stored, if the answer has it as JSON. */
  readonly object?: object | undefined;
  /** Its scale, if the answer is that. */
  readonly scale?: object | undefined;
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
    const answer = v.parse(KubeObject, parseExactly(plain));
    return {
      object: VIEWS.has(answer.kind ?? '') ? undefined : withoutType(answer),
      scale: answer.kind === 'Scale' ? withoutType(answer) : undefined,
      resourceVersion: answer.metadata.resourceVersion,
    };
  } catch {
    return {};
  }
}

function collectionPath({ group, version, resource, namespace }: Call): string {
  const scope = namespace && resource !== 'namespaces' ? ['namespaces', namespace] : [];
  const segments = [...(group ? ['apis', group] : ['api']), version, ...scope, resource];
  return `/${segments.map(encodeURIComponent).join('/')}`;
}

async function read(client: KubeClient, target: string): Promise<unknown> {
  const answer = await client.send('GET', target, { timeoutMs: READ_TIMEOUT_MS });
  if (answer.status !== 200) throw apiError(`GET ${target}`, answer);
  return parseExactly(answer.body);
}

/** The object as it was at a resource version. Only a list can ask for that. */
export async function readAt(client: KubeClient, call: Call, resourceVersion: string): Promise<object> {
  const fieldSelector = `metadata.name=${call.name}`;
  const query = new URLSearchParams({ fieldSelector, resourceVersion, resourceVersionMatch: 'Exact' });
  return withoutType(
    v.parse(OneObject, await read(client, `${collectionPath(call)}?${query.toString()}`)).items[0],
  );
}

/** The object as it is now, or else its scale. */
export async function readNow(client: KubeClient, call: Call, part: '' | '/scale' = ''): Promise<object> {
  const path = `${collectionPath(call)}/${encodeURIComponent(call.name)}${part}`;
  return withoutType(v.parse(KubeObject, await read(client, path)));
}
