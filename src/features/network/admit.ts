import type { Socket } from 'node:net';
import { isOwnCaller } from '../../http/listener/own-callers.js';
import type { Dial } from './dialer.js';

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
