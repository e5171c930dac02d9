import { PassThrough, pipeline, type Readable } from 'node:stream';
import { ignore } from '../../base/ignore.js';
import { discard } from '../../kube/body.js';
import { type Codec, type Item, lengthOf, type Writer } from '../../kube/codec/codec.js';
import { json } from '../../kube/codec/json.js';
import { framer } from '../../kube/codec/watch.js';
import type { ApiResponse, Body } from '../../kube/handler.js';
import { withoutHeaders } from '../../kube/headers.js';
import { textFrameHead } from '../../kube/websocket.js';
import type { Census } from './census.js';
import { type Definitions, isBuiltIn } from './definitions.js';
import { gather } from './gather.js';
import { targetOf } from './query.js';
import { type CensusMeans, takeCensus } from './take-census.js';

const CHUNK_BYTES = 256 * 1024;

export interface Means extends CensusMeans {
  readonly codec: Codec;
  readonly write: Writer;
  readonly definitions: Definitions;
}

/** The census's objects, once it is sure that the server would encode them as it did then. */
async function itemsOf(census: Census, means: Means): Promise<Item[]> {
  const { query, shelf, learner, definitions } = means;
  const items = await gather(census, means);
  // Last: had a CRD changed just before the census, the watch that follows would never tell.
  const definition = await definitions.current(query.request.info).catch(() => undefined);
  if (!definition || definition !== (await shelf.definition)) {
    shelf.release();
    throw new Error('its definition has changed, or cannot be read');
  }
  if (!query.parameters.continue && !census.meta.continue)
    learner.fromWholeList(items, census.meta.resourceVersion);
  return items;
}

/** The pieces, joined only as they are read, and then what `rest` brings. */
function bodyOf(pieces: Uint8Array[], rest?: Body): Readable {
  async function* chunks(): AsyncGenerator<Buffer> {
    for (let start = 0, end = 0; end < pieces.length; start = end) {
      for (let bytes = 0; bytes < CHUNK_BYTES && end < pieces.length; end++) bytes += pieces[end]!.length;
      yield Buffer.concat(pieces.slice(start, end));
    }
    // A watch goes on for minutes, and the cache may have let go of these.
    pieces.length = 0;
    if (rest) yield* Buffer.isBuffer(rest) ? [rest] : rest;
  }
  // A `Readable.from` that is destroyed would not close until a quiet watch had its next event.
  const body = pipeline(chunks(), new PassThrough(), ignore);
  return body.on('error', ignore).on('close', () => rest && discard(rest));
}

/** Puts events before those that a WebSocket has from the server, a message each. */
function sendFirst(pieces: Uint8Array[], tunnel: Readable): void {
  if (!tunnel.readable) throw new Error('the watch has ended already');
  const frames = framer(json)(Buffer.concat(pieces));
  tunnel.unshift(Buffer.concat(frames.flatMap((frame) => [textFrameHead(frame.length), frame])));
}

async function warmList(census: Census, means: Means): Promise<ApiResponse> {
  const pieces = means.write(await itemsOf(census, means), census.meta);
  const length = lengthOf(pieces);
  const headers = withoutHeaders(census.headers, (name) => /^(content-.*|vary)$/.test(name));
  headers.push('Content-Type', means.codec.mediaType, 'Content-Length', String(length));
  return { status: 200, headers, body: length > CHUNK_BYTES ? bodyOf(pieces) : Buffer.concat(pieces) };
}

/** The initial events come from us, and all later ones from the caller's own watch, begun at the census. */
async function warmStream(census: Census, means: Means): Promise<ApiResponse> {
  const { query, asker, learner, write } = means;
  const { resourceVersion } = census.meta;
  const opening = asker.openAlike(
    targetOf(query.path, { ...query.parameters, sendInitialEvents: 'false', resourceVersion }),
  );
  try {
    const [watch, items] = await Promise.all([opening, itemsOf(census, means)]);
    const pieces = write(items, census.meta);
    if (watch.tunnel) sendFirst(pieces, watch.tunnel);
    learner.fromWatch(watch, resourceVersion);
    if (watch.tunnel) return watch;
    const headers = withoutHeaders(watch.headers, (name) => name === 'content-length');
    return { status: 200, headers, body: bodyOf(pieces, watch.body) };
  } catch (error) {
    opening.then(({ body, tunnel }) => discard(tunnel ?? body), ignore);
    throw error;
  }
}

/** Rejects, with the reason, whenever the call had better be passed through. */
export async function warmAnswer(means: Means): Promise<ApiResponse> {
  const { query, shelf, definitions } = means;
  const { newest } = shelf;
  // Begun now, it is there when `itemsOf` wants it.
  if (isBuiltIn(query.request.info)) definitions.current(query.request.info).catch(ignore);
  const census = await takeCensus(means);
  const { resourceVersion = '0', continue: token } = query.parameters;
  // Another cluster, or one restored from a backup, would use the same numbers for other writes.
  if (resourceVersion === '0' && !token && BigInt(census.meta.resourceVersion) < newest) {
    shelf.release();
    throw new Error('the server is behind what it has sent before');
  }
  return { ...(await (query.form === 'list' ? warmList : warmStream)(census, means)), cached: true };
}
