import { KdevproxyError } from '../base/errors.js';

export const hasStatus = (error: unknown, status: number): error is KdevproxyError =>
  error instanceof KdevproxyError && error.status === status;

/** For `catch`: says what the server's 403 keeps us from, and the way on. */
export function ifForbidden(doing: string, hint: string) {
  return (cause: unknown): never => {
    if (!hasStatus(cause, 403)) throw cause;
    throw new KdevproxyError('API_ERROR', `you may not ${doing}: ${cause.message}`, {
      hint,
      status: 403,
      cause,
    });
  };
}
