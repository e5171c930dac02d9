/** Stable codes. The command turns each into an exit status, and the listener into an HTTP status. */
export type ErrorCode =
  /** A flag, an option or `kdevproxy.yaml` is wrong. */
  | 'INVALID_OPTION'
  /** A file that the user named is missing, broken or unwritable. */
  | 'INVALID_FILE'
  | 'INVALID_KUBECONFIG'
  | 'UNKNOWN_CONTEXT'
  /** No connection: DNS, TCP, a proxy or the bastion. */
  | 'UNREACHABLE'
  /** The server's certificate or the bastion's host key was not accepted. */
  | 'UNTRUSTED'
  | 'LOGIN_FAILED'
  /** The cluster answered one of our own calls with an error. */
  | 'API_ERROR'
  | 'BODY_TOO_LARGE'
  | 'LISTEN_FAILED'
  | 'SANDBOX_FAILED'
  | 'MANAGEMENT_CLUSTER'
  | 'WRONG_CLUSTER'
  | 'WRONG_IDENTITY'
  /** A guard blocked a write that the start depends on. */
  | 'GUARD_REFUSED'
  /** The Deployment's place cannot be taken: a colleague has it, or the deployed copy cannot be held back. */
  | 'PLACE_TAKEN'
  /** The folder of `state` is not a sandbox's, is from a later release, or is in use. */
  | 'STATE_REFUSED'
  | 'COMMAND_NOT_FOUND'
  | 'COMMAND_FAILED'
  | 'ABORTED';

interface ErrorDetails {
  readonly hint?: string | undefined;
  readonly status?: number | undefined;
  readonly cause?: unknown;
}

export class KdevproxyError extends Error {
  override readonly name = 'KdevproxyError';
  readonly code: ErrorCode;
  /** The next step, as a sentence. */
  readonly hint: string | undefined;
  /** The HTTP status, when the cluster's answer is the cause. */
  readonly status: number | undefined;

  constructor(code: ErrorCode, message: string, { hint, status, cause }: ErrorDetails = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.hint = hint;
    this.status = status;
  }
}

/** What failed and, where known, what to do. Never a stack trace. */
export function explain(error: unknown): string {
  if (error instanceof KdevproxyError && error.hint) {
    return `${error.message.replace(/\.$/, '')}. ${error.hint}`;
  }
  // Node reports a failure on every address of a host with an empty message.
  if (error instanceof AggregateError && !error.message) return error.errors.map(explain).join(', ');
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a Node or library error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

export const hasCode = (error: unknown, code: ErrorCode): error is KdevproxyError =>
  error instanceof KdevproxyError && error.code === code;

export function abortedError(signal?: AbortSignal): KdevproxyError {
  return new KdevproxyError('ABORTED', 'the operation was aborted', { cause: signal?.reason });
}

export const invalidOption = (message: string, hint: string | undefined): KdevproxyError =>
  new KdevproxyError('INVALID_OPTION', message, { hint });
