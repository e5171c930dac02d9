import { randomInt } from 'node:crypto';
import { freePort } from '../../src/base/loopback.js';

/** Below the ports that the system gives out by itself, and between those that Kubernetes and the relay use. */
const [FIRST, COUNT] = [11_000, 18_000];
/** Each process of a parallel run starts somewhere else. */
let next = randomInt(COUNT);

/** A port for someone to listen on later. One that the system chose could go to another test in the meantime. */
export function sparePort(): Promise<number> {
  return freePort(FIRST + (next++ % COUNT)).catch((error) =>
    error.code === 'EADDRINUSE' ? sparePort() : Promise.reject(error),
  );
}
