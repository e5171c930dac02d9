import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { bufferIfSmall, decompressed } from '../../kube/body.js';
import type { ApiResponse } from '../../kube/handler.js';
import { mediaType } from '../../kube/headers.js';
import type { Need } from './need.js';

const MAX_STATUS_BYTES = 256 * 1024;

/** What the authorizer refused. It can differ from the call: an apply may be refused `create`. */
export interface Denial {
  readonly user: string;
  readonly need: Need;
}

// The Status has no fields for these, and its wording has been the same since Kubernetes 1.12.
const USER = String.raw`User "((?:[^"\\]|\\.){0,1024})"`;
const RESOURCE_DENIAL = new RegExp(
  String.raw`${USER} cannot (\w+) resource "([^"]+)" in API group "([^"]*)" (?:in the namespace "([^"]+)"|at the cluster scope)`,
);
const URL_DENIAL = new RegExp(String.raw`${USER} cannot (\w+) path "`);
const ESCALATION = /is attempting to grant RBAC permissions not currently held: ((?:\{[^}]*\} ?)+)/;

const Status = v.object({ message: v.string() });

function messageIn(response: ApiResponse, bytes: Buffer): string {
  const read = () => {
    const text = decompressed(response, bytes, MAX_STATUS_BYTES).toString();
    // Protobuf and CBOR hold the message verbatim, and YAML only folds it.
    const isJson = mediaType(response.headers) === 'application/json';
    return (isJson ? v.parse(Status, JSON.parse(text)).message : text).replace(/\s+/g, ' ');
  };
  return attempt(read) ?? '';
}

/** The message of a 403, and the same answer with its body still to be read. */
export async function readRefusal(answer: ApiResponse): Promise<{ response: ApiResponse; message: string }> {
  const body = await bufferIfSmall(answer.body, MAX_STATUS_BYTES);
  return { response: { ...answer, body }, message: Buffer.isBuffer(body) ? messageIn(answer, body) : '' };
}

/** Nothing for a 403 with another cause, such as a quota, a webhook or Rancher's own login. */
export function parseDenial(message: string, asked: Need): Denial | undefined {
  const [, user, verb, resource, group, namespace = ''] =
    RESOURCE_DENIAL.exec(message) ?? URL_DENIAL.exec(message) ?? [];
  // A webhook may pass on a refusal that it met itself.
  if (user === undefined || verb === undefined || message.includes('admission webhook')) return undefined;
  if (resource === undefined || group === undefined) return { user, need: asked };
  if (resource === asked.resource && group === asked.group) return { user, need: { ...asked, verb } };
  return verb === 'impersonate' ? { user, need: { verb, group, resource, namespace, name: '' } } : undefined;
}

/** The rules that a caller tried to hand out through a role or a binding without holding them. */
export function parseEscalation(message: string): string | undefined {
  return ESCALATION.exec(message)?.[1]?.trim();
}
