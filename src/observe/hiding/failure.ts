import { STATUS_CODES } from 'node:http';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { decompressed } from '../../kube/body.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import { mediaType } from '../../kube/headers.js';
import { parseProtobufObject, PROTOBUF, WireMessage } from '../../kube/protobuf.js';
import { qualifiedResource, type RequestInfo } from '../../kube/request-info.js';
import { queryValues, splitTarget } from '../../kube/request-target.js';
import { embedsSecret, hideSecrets, hideSecretsInProse } from './in-text.js';
import { plainWords, valuesOfQuery, valuesOfSecret } from './plain-words.js';
import { withoutQuotedValues } from './quotes.js';
import { clip, isConnection, isPodStream, isSecret } from './redact.js';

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

/** A kubelet refuses in plain text. Any other kind of error page is left unread: nothing is known of what it quotes. */
export function parseStatus(
  response: Pick<ApiResponse, 'headers'>,
  bytes: Buffer,
  isKubelets = false,
): Status | undefined {
  const type = mediaType(response.headers);
  return attempt(() => {
    const plain = decompressed(response, bytes);
    if (isKubelets && type === 'text/plain')
      return v.parse(Status, { kind: 'Status', message: plain.toString() });
    return v.parse(Status, type === PROTOBUF ? fromProtobuf(plain) : JSON.parse(plain.toString()));
  });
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

/** Kubernetes makes these of names and counts alone. */
const FREE_OF_VALUES = [
  /^[\w.-]+ (?:"[^"]*" )?is forbidden: User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*" (?:in the namespace "[^"]*"|at the cluster scope)/,
  /^[\w.-]+ "[^"]*" is forbidden: (?:exceeded|status unknown for) quota: [\w.-]+(?:, (?:requested|used|limited|resources): [\w./=-]+(?:,[\w./=-]+)*)*/,
  /^[\w.-]+ "[^"]*" is forbidden: unable to create new content in namespace [a-z\d-]+ because it is being terminated/,
  /^(?:Internal error occurred: )?failed calling webhook "[\w.-]+"/,
  /^namespaces "[a-z\d-]+" not found$/,
];
const BY_POLICY =
  /^[\w.-]+ "[^"]*" is forbidden: ValidatingAdmissionPolicy '[\w.-]+'(?: with binding '[\w.-]+')? denied request:/;
const BY_WEBHOOK = /^admission webhook "[\w.-]+" denied the request:?/;
const KIND_OF_CAUSE =
  /^(?:Required value|(?:Invalid|Unsupported|Duplicate) value|Too long(?:: [a-z ]+ \d+ bytes)?|Forbidden(?:: field is immutable[a-z` ]*)?)/;

const PLAIN_REASONS = new Set(['AlreadyExists', 'Expired', 'Invalid', 'ServerTimeout', 'Timeout']);

/** A webhook may also quote the stored Secret, whose values we do not know. A policy sees those only in base64. */
function refusalByAdmission(request: ApiRequest, message: string): string | undefined {
  const heading = (BY_POLICY.exec(message) ?? BY_WEBHOOK.exec(message))?.[0];
  if (!heading) return undefined;
  const { info } = request;
  const values =
    isSecret(info) && (info.verb === 'create' || BY_POLICY.test(message)) && valuesOfSecret(request);
  return `${heading} ${values ? plainWords(safeToShow(message.slice(heading.length)), values) : '…'}`;
}

function refusalOfStream(request: ApiRequest, message: string): string | undefined {
  const { info, target } = request;
  if (!isPodStream(info) || info.ambiguous) return undefined;
  const names = [info.name, info.namespace, ...queryValues(splitTarget(target).query, 'container')];
  const words = plainWords(safeToShow(message), valuesOfQuery(request), names);
  return /\w/.test(words) ? words : undefined;
}

function withoutServerText(request: ApiRequest, code: number, status: Status | undefined): string {
  const message = code === 401 ? '' : (status?.message ?? '');
  const refusal =
    FREE_OF_VALUES.map((form) => form.exec(message)?.[0]).find(Boolean) ??
    refusalByAdmission(request, message) ??
    refusalOfStream(request, message);
  if (refusal) return refusal;
  const reason =
    status && PLAIN_REASONS.has(status.reason) ? status.reason : (STATUS_CODES[code] ?? 'Failure');
  const causes = status?.details.causes
    .filter(({ field }) => /^[\w./[\]-]+$/.test(field))
    .map((cause) =>
      cause.field === 'metadata.name'
        ? causeInWords(cause)
        : [cause.field, ...(KIND_OF_CAUSE.exec(cause.message) ?? [])].join(': '),
    );
  return causes?.length ? `${reason}: ${[...new Set(causes)].join('; ')}` : reason;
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
export function failureText(request: ApiRequest, shownPath: string, code: number, status?: Status): string {
  const { info } = request;
  if (code === 0) return 'the connection closed before there was an answer';
  const isOurs = status && isOurOwn(status);
  if (!isOurs && status?.message && code !== 401 && !mayQuoteSecrets(info))
    return clip(withEveryCause(status), MAX_ERROR);
  const words = isOurs
    ? hideSecrets(status.message.slice(OWN_PREFIX.length).replaceAll(info.path, () => shownPath))
    : withoutServerText(request, code, status);
  return clip(withoutQueries(words), MAX_ERROR);
}
