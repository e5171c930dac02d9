import { constants } from 'node:buffer';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import * as v from 'valibot';
import { discard, readBody } from '../../kube/body.js';
import { isGzipped } from '../../kube/codec/watch.js';
import type { ApiRequest, ApiResponse, Handler } from '../../kube/handler.js';
import { type RawHeaders, withHeader, withoutHeaders } from '../../kube/headers.js';
import { parseRequestInfo } from '../../kube/request-info.js';

/** Less than the longest string that V8 makes. */
const MAX_ANSWER_BYTES = 256 * 1024 * 1024;

export const acceptAs = (kind: string): string => `application/json;as=${kind};g=meta.k8s.io;v=v1`;

/** Off the main thread, which has other calls to carry. */
export const unzip = (bytes: Buffer, maxBytes: number): Promise<Buffer> =>
  promisify(gunzip)(bytes, {
    maxOutputLength: Math.min(maxBytes, constants.MAX_LENGTH),
    chunkSize: 256 * 1024,
  });

type Model = Pick<ApiRequest, 'headers' | 'signal' | 'upgrade'>;

/** Makes GETs with another call's headers, and so as its user. Any status but success throws. */
export class Asker {
  readonly #send: Handler;
  readonly #like: Model;

  constructor(send: Handler, like: Model) {
    this.#send = send;
    this.#like = like;
  }

  /** An uncompressed stream. Without `accept`, in the encoding that the other call asked for. */
  open(target: string, accept?: string): Promise<ApiResponse> {
    return this.#get(target, accept, []);
  }

  /** As `open`, but over WebSocket if the other call is. */
  openAlike(target: string): Promise<ApiResponse> {
    return this.#get(target, undefined, [], this.#like.upgrade);
  }

  async read(target: string, accept?: string): Promise<{ headers: RawHeaders; bytes: Buffer }> {
    const { headers, body } = await this.#get(target, accept, ['Accept-Encoding', 'gzip']);
    const bytes = await readBody(body, MAX_ANSWER_BYTES);
    return { headers, bytes: isGzipped(headers) ? await unzip(bytes, MAX_ANSWER_BYTES) : bytes };
  }

  async json<T>(target: string, accept: string, schema: v.GenericSchema<unknown, T>) {
    const { headers, bytes } = await this.read(target, accept);
    return { headers, value: v.parse(schema, JSON.parse(bytes.toString())) };
  }

  async #get(target: string, accept: string | undefined, extra: RawHeaders, upgrade?: string) {
    const isUnwanted = (name: string) =>
      name === 'accept-encoding' || (!upgrade && name.startsWith('sec-websocket-'));
    const given = [...withoutHeaders(this.#like.headers, isUnwanted), ...extra];
    const headers = accept ? withHeader(given, 'accept', accept) : given;
    const info = parseRequestInfo('GET', target);
    const { signal } = this.#like;
    const response = await this.#send({ method: 'GET', target, headers, info, signal, upgrade });
    if (response.status === (upgrade ? 101 : 200)) return response;
    discard(response.body);
    throw new Error(`the server answered ${response.status} for ${info.path}`);
  }
}
