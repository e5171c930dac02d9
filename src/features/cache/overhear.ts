import type { Body } from '../../kube/handler.js';

/** Hears a body while the listener relays it. Unlike `on`, `prependListener` does not start the flow. */
export function overhear(body: Body, hear: (chunk: Buffer) => void, done: (isWhole: boolean) => void): void {
  if (Buffer.isBuffer(body)) {
    hear(body);
    return done(true);
  }
  if (body.destroyed) return done(false);
  body.prependListener('data', hear).prependListener('end', () => done(true));
  body.on('close', () => body.readableEnded || done(false));
}
