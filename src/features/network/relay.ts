import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { ignore } from '../../base/ignore.js';
import { isOwnCaller } from '../../http/listener/own-callers.js';
import { splice } from '../../http/listener/tunnel.js';
import type { Dial } from './dialer.js';

const reset = (caller: Socket) => caller.destroyed || caller.resetAndDestroy();

export function join(caller: Socket, far: Duplex): void {
  caller.on('error', ignore).setNoDelay().allowHalfOpen = true;
  // A reset would throw away an answer that the caller has yet to read.
  const fail = () => caller.bytesWritten || far.readableLength || reset(caller);
  if (far.errored) fail();
  else far.on('error', fail);
  splice(caller, far);
}

/** The caller is connected already, so a reset is the nearest thing to a refusal. */
export function relay(caller: Socket, dial: Dial): void {
  caller.on('error', ignore);
  dial().then(
    (far) => join(caller, far),
    () => reset(caller),
  );
}

/** Whether a caller on loopback may use what the developer's login reaches. */
export type Admit = (caller: Socket) => Promise<boolean>;

export const admitting =
  (allowOtherUsers: boolean | undefined): Admit =>
  async (caller) =>
    allowOtherUsers || isOwnCaller(caller).catch(() => false);

export const onceAdmitted =
  (admit: Admit, caller: Socket, dial: Dial): Dial =>
  async () =>
    (await admit(caller)) ? dial() : Promise.reject(new Error('the caller is another user'));
