import type { Socket } from 'node:net';
import { onAbort } from '../../base/abort.js';
import { abortedError } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import type { Attempt } from './dial.js';

const STEP_TIMEOUT_MS = 10_000;

const systemError = (code: string, message: string) => Object.assign(new Error(message), { code });

/** Each step, such as a TCP connect or a handshake, gets its own time, so the error names the slow hop. */
export function startAttempt(signal: AbortSignal): Attempt {
  const step = <T>(socket: Socket, work: Promise<T>) =>
    new Promise<T>((resolve, reject) => {
      let stopListening = ignore;
      const finish = () => {
        clearTimeout(timer);
        stopListening();
        // An error between two steps, or before the transport listens, must not be an uncaught one.
        socket.off('error', fail).off('close', closed).on('error', ignore);
      };
      const fail = (error: unknown) => {
        finish();
        socket.destroy();
        reject(error);
      };
      const closed = () => fail(systemError('ECONNRESET', 'the connection was closed'));
      const late = () => fail(systemError('ETIMEDOUT', `no answer within ${STEP_TIMEOUT_MS / 1000} s`));
      const timer = setTimeout(late, STEP_TIMEOUT_MS);
      socket.on('error', fail).on('close', closed);
      work.then((value) => {
        finish();
        resolve(value);
      }, fail);
      stopListening = onAbort(signal, () => fail(abortedError(signal)));
      if (socket.destroyed && !signal.aborted) closed();
    });
  return { step };
}
