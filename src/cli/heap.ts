import { setFlagsFromString } from 'node:v8';

/** V8's defaults suit a program that keeps what it makes. A proxy's heap is small, and nearly all garbage. */
export function tuneHeap(): void {
  // Otherwise the buffers of a large list set off a full collection every few milliseconds.
  setFlagsFromString('--heap-growing-percent=400');
}
