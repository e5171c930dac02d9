import { explain, KdevproxyError } from '../../base/errors.js';
import { yamlSafeJson } from '../../base/files/yaml-json.js';
import { parseYamlBody } from '../../base/files/yaml.js';
import { readBody } from '../../kube/body.js';
import type { KubeClient } from '../../kube/client.js';
import { METADATA_ONLY } from '../../kube/discovery.js';
import type { ApiRequest, ApiResponse, Handler, Layer } from '../../kube/handler.js';
import { mediaType } from '../../kube/headers.js';
import { PROTOBUF } from '../../kube/protobuf.js';
import { unlessStatus } from '../../kube/refusals.js';
import { describeObject, isReview } from '../../kube/request-info.js';
import { queryValues, splitTarget } from '../../kube/request-target.js';
import { statusResponse } from '../../kube/status.js';
import { jsonDraft } from './json-draft.js';
import { bears, type Draft, type Mark, markFor, Metadata } from './mark.js';
import type { Owner } from './owner.js';
import { protobufDraft } from './protobuf-draft.js';

function strictJsonDraft(body: Buffer): Draft {
  const draft = jsonDraft(body);
  if (!draft) throw new Error('it is not valid JSON');
  return draft;
}

/** client-go sends JSON under the YAML label. Other YAML becomes the JSON that the server would make of it. */
function jsonOrYamlDraft(body: Buffer, { target }: ApiRequest): Draft {
  const isStrict = queryValues(splitTarget(target).query, 'fieldValidation').includes('Strict');
  return jsonDraft(body) ?? strictJsonDraft(Buffer.from(yamlSafeJson(parseYamlBody(body, isStrict))));
}

const DECODERS = new Map<string, (body: Buffer, request: ApiRequest) => Draft>([
  ['', strictJsonDraft],
  ['application/json', strictJsonDraft],
  ['application/yaml', jsonOrYamlDraft],
  ['application/apply-patch+yaml', jsonOrYamlDraft],
  [PROTOBUF, protobufDraft],
]);

/** A PUT creates too, for Leases, Services, roles and a few more. */
function mayCreate({ info, headers }: ApiRequest): boolean {
  if (!info.resource || info.subresource || isReview(info)) return false;
  if (info.verb === 'patch') return mediaType(headers).startsWith('application/apply-patch');
  return info.verb === 'create' || info.verb === 'update';
}

function refusal({ info }: ApiRequest, status: number, reason: string): ApiResponse {
  return statusResponse(status, `--owner cannot mark ${describeObject(info)}, so it was not sent: ${reason}`);
}

/**
 * An apply or a PUT states the whole object, so a mark that an earlier one added has to be sent again.
 * An object that exists without the mark is not ours to take.
 */
async function isNewOrMarked(client: KubeClient, { target }: ApiRequest, mark: Mark): Promise<boolean> {
  const reading = client.json('GET', splitTarget(target).path, Metadata, { accept: METADATA_ONLY });
  const stored = await reading.catch(unlessStatus(404));
  return !stored || bears(stored, mark);
}

/** Ties what the caller creates to `owner`. `client` looks objects up, so the caller needs no further right. */
export function ownerLayer(owner: Owner, client: KubeClient): Layer {
  async function adopt(request: ApiRequest, next: Handler): Promise<ApiResponse> {
    const { info } = request;
    const body = await readBody(request.body);
    const send = (bytes: Buffer) => next({ ...request, body: bytes, streamLength: undefined });

    const type = mediaType(request.headers);
    const decode = DECODERS.get(type);
    // A client-go that prefers CBOR falls back to JSON on this status.
    if (!decode) return refusal(request, 415, `its type is ${type}. Send JSON, YAML or protobuf.`);
    let draft: Draft;
    try {
      draft = decode(body, request);
    } catch (error) {
      const reason = error instanceof KdevproxyError ? error.message : explain(error);
      return refusal(request, 400, `cannot decode the body: ${reason}. Correct it or its Content-Type.`);
    }
    // An update of an object that was read first cannot create, and says what it means to about owners.
    if (draft.isOwned || (info.verb === 'update' && draft.isStored)) return send(body);

    const mark = markFor(owner, info);
    let isOurs: boolean;
    try {
      isOurs = info.verb === 'create' || (await isNewOrMarked(client, request, mark));
    } catch (error) {
      const status =
        error instanceof KdevproxyError && error.status && error.status >= 400 ? error.status : 502;
      return refusal(request, status, `cannot tell whether it exists: ${explain(error)}`);
    }
    return send(isOurs ? draft.marked(mark) : body);
  }

  return (next) => (request) => (mayCreate(request) ? adopt(request, next) : next(request));
}
