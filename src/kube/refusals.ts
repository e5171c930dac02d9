import { KdevproxyError } from '../base/errors.js';
import { poll } from '../base/waiting.js';

export const hasStatus = (error: unknown, status: number): error is KdevproxyError =>
  error instanceof KdevproxyError && error.status === status;

/** For `catch`: these answers give nothing, and any other failure stays one. */
export const unlessStatus =
  (...statuses: number[]) =>
  (error: unknown): undefined => {
    if (!statuses.some((status) => hasStatus(error, status))) throw error;
  };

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

const CONFLICT_TRIES = 8;

/** Runs a read and the write that rests on it again, if someone else wrote in between. */
export async function despiteConflicts<T>(readAndWrite: () => Promise<T>): Promise<T> {
  const attempt = (tries: number) =>
    readAndWrite().then(
      (result) => ({ result }),
      (error: unknown) => {
        if (hasStatus(error, 409) && tries + 1 < CONFLICT_TRIES) return undefined;
        throw error;
      },
    );
  return (await poll(attempt, { pauseMs: 10, maxPauseMs: 200 }))!.result;
}
