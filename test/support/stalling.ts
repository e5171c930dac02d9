import type { Writable } from 'node:stream';

/** Far more than the buffers and windows on the way can hold, which is about 25 MB. */
export const FLOOD_BYTES = 2 ** 27;
const QUIET_CALLS = 20;

/**
 * Writes until the far side has stopped taking bytes, and gives how many went out. Time would take a busy
 * machine for a stall, so the measure is other calls, which `call` sends along the same way meanwhile.
 */
export async function writeUntilStalled(
  stream: Writable,
  call: () => Promise<unknown>,
  chunk = Buffer.alloc(2 ** 20),
): Promise<number> {
  let [written, taken] = [0, 0];
  while (written < FLOOD_BYTES) {
    written += chunk.length;
    stream.write(chunk, () => (taken += chunk.length));
    for (let calls = 0; calls < QUIET_CALLS; calls++) if (taken < written) await call();
    if (taken < written) break;
  }
  return written;
}
