import { STATUS_CODES } from 'node:http';
import * as v from 'valibot';
import { decompressed } from '../../kube/body.js';
import type { ApiResponse } from '../../kube/handler.js';
import { mediaType } from '../../kube/headers.js';
import { parseProtobufObject, PROTOBUF, WireMessage } from '../../kube/protobuf.js';
import type { RequestInfo } from '../../kube/request-info.js';
import { clip, CREDENTIAL, isConnection } from './redact.js';

const MAX_ERROR = 600;
const OWN_PREFIX = 'kdevproxy: ';

const text = v.fallback(v.string(), '');
const Status = v.object({
  kind: v.literal('Status'),
  message: text,
  reason: text,
  details: v.fallback(v.object({ name: text, causes: v.fallback(v.array(v.object({ field: text })), []) }), {
    name: '',
    causes: [],
  }),
});
type Status = v.InferOutput<typeof Status>;

/** The numbers are those of `metav1.Status`, `StatusDetails` and `StatusCause`. */
function fromProtobuf(bytes: Buffer): unknown {
  const { kind, object } = parseProtobufObject(bytes);
  const details = object.message(5);
  const causes = details.all(4).map((cause) => ({ field: WireMessage.parse(cause).string(3) }));
  return {
    kind,
    message: object.string(3),
    reason: object.string(4),
    details: { name: details.string(1), causes },
  };
}

/** Any other kind of error page is left unread: nothing is known of what it quotes. */
export function parseStatus(response: ApiResponse, bytes: Buffer): Status | undefined {
  try {
    const plain = decompressed(response, bytes);
    const isProtobuf = mediaType(response.headers) === PROTOBUF;
    return v.parse(Status, isProtobuf ? fromProtobuf(plain) : JSON.parse(plain.toString()));
  } catch {
    return undefined;
  }
}

/** Servers and admission webhooks quote what they refuse, in any encoding, so no filter would do. */
function mayQuoteSecrets(info: RequestInfo): boolean {
  if (info.ambiguous || isConnection(info)) return true;
  if (!info.resource) return info.verb !== 'get' || /secret|token|proxy|exec/i.test(info.path);
  return /secret|token|credential|kubeconfig/i.test(`${info.resource}/${info.subresource}`);
}

/** The authorizer's refusal is made of the request's path and the user's name alone. */
const NOT_AUTHORIZED =
  /^[\w.-]+ (?:"[^"]*" )?is forbidden: User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*" (?:in the namespace "[^"]*"|at the cluster scope)/;

const PLAIN_REASONS = new Set(['AlreadyExists', 'Expired', 'Invalid', 'ServerTimeout', 'Timeout']);

function withoutServerText(code: number, status: Status | undefined): string {
  const refusal = NOT_AUTHORIZED.exec(status?.message ?? '');
  if (refusal) return refusal[0];
  const reason =
    status && PLAIN_REASONS.has(status.reason) ? status.reason : (STATUS_CODES[code] ?? 'Failure');
  const fields = status?.details.causes
    .map(({ field }) => field)
    .filter((field) => /^[\w./[\]-]+$/.test(field));
  return fields?.length ? `${reason}: ${[...new Set(fields)].join(', ')}` : reason;
}

/** A refused patch is quoted back as the whole object, with its last-applied annotation. */
function withoutValues(message: string): string {
  return clip(message, 64 * 1024)
    .replace(/(?<=Invalid value: )(?:"(?:[^"\\]|\\.)*(?:"|$)|[^\s:"]*[{[].*(?:[}\]](?=: )|$))/gs, '…')
    .replace(/(?:\{|\bmap\[|\n).*/s, '…');
}

const CREDENTIALS = new RegExp(CREDENTIAL, 'g');

/** Why a call failed, in the server's words where those are safe to show. `shownPath` is the redacted path. */
export function failureText(info: RequestInfo, shownPath: string, code: number, status?: Status): string {
  if (code === 0) return 'the connection closed before there was an answer';
  const message = status?.message ?? '';
  let shown: string;
  if (message.startsWith(OWN_PREFIX)) {
    shown = message.slice(OWN_PREFIX.length).replaceAll(info.path, () => shownPath);
  } else if (!message || code === 401 || mayQuoteSecrets(info)) {
    shown = withoutServerText(code, status);
  } else {
    shown = withoutValues(message);
  }
  const withoutQueries = clip(shown, 4 * MAX_ERROR).replace(/\?[\w.%-]+=[^\s"]*/g, '?…');
  return clip(withoutQueries.replace(CREDENTIALS, '[redacted]'), MAX_ERROR);
}
