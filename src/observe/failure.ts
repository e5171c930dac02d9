import { STATUS_CODES } from 'node:http';
import * as v from 'valibot';
import { decompressed } from '../kube/body.js';
import type { ApiResponse } from '../kube/handler.js';
import { mediaType } from '../kube/headers.js';
import { parseProtobufObject, PROTOBUF, WireMessage } from '../kube/protobuf.js';
import { qualifiedResource, type RequestInfo } from '../kube/request-info.js';
import { embedsSecret, hideSecrets, hideSecretsInProse } from './hiding.js';
import { withoutQuotedValues } from './quotes.js';
import { clip, isConnection } from './redact.js';

const MAX_ERROR = 8000;
const MAX_READ = 512 * 1024;
const OWN_PREFIX = 'kdevproxy: ';

const text = v.fallback(v.string(), '');
const Status = v.object({
  kind: v.literal('Status'),
  message: text,
  reason: text,
  code: v.fallback(v.number(), 500),
  details: v.fallback(
    v.object({ name: text, causes: v.fallback(v.array(v.object({ field: text, message: text })), []) }),
    {
      name: '',
      causes: [],
    },
  ),
});
export type Status = v.InferOutput<typeof Status>;

/** The numbers are those of `metav1.Status`, `StatusDetails` and `StatusCause`. */
function fromProtobuf(bytes: Buffer): unknown {
  const { kind, object } = parseProtobufObject(bytes);
  const details = object.message(5);
  const causes = details
    .all(4)
    .map((cause) => WireMessage.parse(cause))
    .map((cause) => ({ message: cause.string(2), field: cause.string(3) }));
  return {
    kind,
    message: object.string(3),
    reason: object.string(4),
    code: object.integer(6),
    details: { name: details.string(1), causes },
  };
}

/** Any other kind of error page is left unread: nothing is known of what it quotes. */
export function parseStatus(response: Pick<ApiResponse, 'headers'>, bytes: Buffer): Status | undefined {
  try {
    const plain = decompressed(response, bytes);
    const isProtobuf = mediaType(response.headers) === PROTOBUF;
    return v.parse(Status, isProtobuf ? fromProtobuf(plain) : JSON.parse(plain.toString()));
  } catch {
    return undefined;
  }
}

export const isOurOwn = (status: Status | undefined): boolean => !!status?.message.startsWith(OWN_PREFIX);

/** By their whole names: a `secretstore` holds no secret. */
const HOLDS_SECRETS =
  /^(?:secrets|serviceaccounts\/token|tokenreviews\.authentication\.k8s\.io|(?:tokens|kubeconfigs)\.\w+\.cattle\.io|\w+tokens\.oauth\.openshift\.io)(?:\/|$)/i;

/** Servers and admission webhooks quote what they refuse, in any encoding, so no filter would do. */
export function mayQuoteSecrets(info: RequestInfo): boolean {
  if (info.ambiguous || isConnection(info)) return true;
  if (!info.resource) return info.verb !== 'get' || /secret|token|proxy|exec/i.test(info.path);
  return HOLDS_SECRETS.test(qualifiedResource(info));
}

/** The authorizer's refusal is made of the request's path and the user's name alone. */
const NOT_AUTHORIZED =
  /^[\w.-]+ (?:"[^"]*" )?is forbidden: User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*" (?:in the namespace "[^"]*"|at the cluster scope)/;

const PLAIN_REASONS = new Set(['AlreadyExists', 'Expired', 'Invalid', 'ServerTimeout', 'Timeout']);

function withoutServerText(code: number, status: Status | undefined): string {
  const message = status?.message ?? '';
  const refusal = NOT_AUTHORIZED.exec(message) ?? /^namespaces "[a-z\d-]+" not found$/.exec(message);
  if (refusal) return refusal[0];
  const reason =
    status && PLAIN_REASONS.has(status.reason) ? status.reason : (STATUS_CODES[code] ?? 'Failure');
  const fields = status?.details.causes
    .map(({ field }) => field)
    .filter((field) => /^[\w./[\]-]+$/.test(field));
  return fields?.length ? `${reason}: ${[...new Set(fields)].join(', ')}` : reason;
}

const withoutQueries = (words: string) => words.replace(/\?[\w.%-]+=[^\s"]*/g, '?…');

/** Words of a server or a webhook, on one line and without the values that they quote. */
export function safeToShow(words: string): string {
  const unquoted = withoutQuotedValues(clip(words, MAX_READ));
  const shown = embedsSecret(unquoted) ? unquoted.replace(/\n[^]*|\b(?:stringD|d)ata:[^]*/, ' …') : unquoted;
  return withoutQueries(hideSecretsInProse(shown.trim())).replace(/\s*\n\s*/g, ' ');
}

/** A CRD's pattern holds no value, though it may look like a query or a login. */
function causeInWords({ field, message }: Status['details']['causes'][number]): string {
  const pattern = /(?<=": \S+ in body should match) '.*'$/.exec(message)?.[0] ?? '';
  return safeToShow(`${field && `${field}: `}${message.slice(0, message.length - pattern.length)}`) + pattern;
}

/** Each cause is read by itself, so that an odd value in one cannot swallow the next. */
function withEveryCause({ message, details }: Status): string {
  const causes = details.causes
    .filter((cause) => cause.message)
    .map((cause) => ({ ...cause, line: causeInWords(cause) }));
  const heading = causes.length > 0 && /^[^\n:]{0,300}(?:"[^"]*" )?is invalid:/.exec(message)?.[0];
  const unsaid = heading ? causes : causes.filter((cause) => !message.includes(cause.field || cause.message));
  const lines = [...new Set(unsaid.map(({ line }) => line))];
  return heading
    ? `${withoutQueries(heading).replace(/^ ""/, 'the request')} ${lines.join('; ')}`
    : [safeToShow(message), ...lines].join('; ');
}

/** Why a call failed, in the server's words where those are safe to show. `shownPath` is the redacted path. */
export function failureText(info: RequestInfo, shownPath: string, code: number, status?: Status): string {
  if (code === 0) return 'the connection closed before there was an answer';
  const isOurs = status && isOurOwn(status);
  if (!isOurs && status?.message && code !== 401 && !mayQuoteSecrets(info))
    return clip(withEveryCause(status), MAX_ERROR);
  const words = isOurs
    ? hideSecrets(status.message.slice(OWN_PREFIX.length).replaceAll(info.path, () => shownPath))
    : withoutServerText(code, status);
  return clip(withoutQueries(words), MAX_ERROR);
}
