import { finished, Readable } from 'node:stream';
import { ignore } from '../../base/ignore.js';

/** The API server takes no larger object. */
const MAX_REPLAY_BYTES = 3 * 1024 * 1024;

/** How long a rejected upload may pause before we stop waiting for its end. */
const PATIENCE_MS = 2000;

export interface KeptBody {
  /** To be sent in place of the original. It never waits for more than has arrived. */
  readonly body: Readable;
  /** The whole body, read to its end if the server answered early. Nothing if it is too large or stalls. */
  whole(): Promise<Buffer | undefined>;
  /** Forgets the copy. */
  release(): void;
}

/** Copies a streamed request body while it is sent, so that it can be sent again after a new login. */
export function keepForReplay(source: Readable, announced: number | undefined): KeptBody | undefined {
  if (announced !== undefined && announced > MAX_REPLAY_BYTES) return undefined;
  let chunks: Buffer[] | undefined = [];
  let length = 0;
  let onProgress: (() => void) | undefined;
  const body = new Readable({ read: () => void source.resume() }).on('error', ignore);
  // The copy is still of use when the first sending has been given up, so only then does the source outlive it.
  const dropIfUnwanted = () => {
    if (body.destroyed && !chunks && !source.readableEnded) source.destroy();
  };
  const release = () => {
    chunks = undefined;
    dropIfUnwanted();
  };
  body.on('close', dropIfUnwanted);

  source.on('data', (chunk: Buffer) => {
    length += chunk.length;
    if (length > MAX_REPLAY_BYTES) chunks = undefined;
    chunks?.push(chunk);
    if ((body.destroyed || !body.push(chunk)) && !(onProgress && chunks)) source.pause();
    onProgress?.();
  });
  finished(source, (error) => {
    if (error) chunks = undefined;
    if (error) body.destroy(error);
    else body.push(null);
    onProgress?.();
  });

  const whole = () =>
    new Promise<Buffer | undefined>((resolve) => {
      const finish = (result?: Buffer) => {
        clearTimeout(timer);
        onProgress = undefined;
        resolve(result);
      };
      const timer = setTimeout(finish, PATIENCE_MS);
      onProgress = () => {
        if (!chunks) finish();
        else if (source.readableEnded) finish(Buffer.concat(chunks, length));
        else timer.refresh();
      };
      source.resume();
      onProgress();
    });
  return { body, whole, release };
}
