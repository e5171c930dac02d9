import { copyBody, discard } from '../../kube/body.js';
import type { ApiRequest, ApiResponse, Handler, Layer } from '../../kube/handler.js';
import { headerValue, type RawHeaders, withoutHeaders } from '../../kube/headers.js';
import type { Held, Memory } from './memory.js';

const DOCUMENT_PATH = /^\/openapi\/(v2$|v3\/.)/;
const CALLERS_OWN_CONDITIONS = ['if-none-match', 'if-modified-since', 'range'];
/** What a 304 leaves out. */
const OF_THE_BODY = /^(content-(type|encoding|length)|last-modified|accept-ranges)$/;

interface Document extends Held {
  readonly etag: string;
  readonly headers: RawHeaders;
  readonly body: Buffer;
}

const asksForWholeDocument = ({ method, info, headers }: ApiRequest) =>
  DOCUMENT_PATH.test(info.path) &&
  method === 'GET' &&
  CALLERS_OWN_CONDITIONS.every((name) => headerValue(headers, name) === undefined);

/** One cluster's OpenAPI documents. Each call still goes to the server, with the ETag of what we hold. */
export class OpenApiCache {
  readonly #memory: Memory;
  readonly #documents = new Map<string, Document>();

  constructor(memory: Memory) {
    this.#memory = memory;
  }

  readonly layer: Layer = (next) => (request) =>
    asksForWholeDocument(request) ? this.#answer(request, next) : next(request);

  async #answer(request: ApiRequest, next: Handler): Promise<ApiResponse> {
    const { target, headers } = request;
    const key = JSON.stringify([
      target,
      headerValue(headers, 'accept'),
      headerValue(headers, 'accept-encoding'),
    ]);
    const held = this.#documents.get(key);
    const response = await next(
      held ? { ...request, headers: [...headers, 'If-None-Match', held.etag] } : request,
    );
    if (!held || response.status !== 304) {
      this.#learn(key, response);
      return response;
    }
    discard(response.body);
    if (this.#documents.get(key) === held) this.#memory.weigh(held);
    const fresh = withoutHeaders(response.headers, (name) => OF_THE_BODY.test(name));
    return { status: 200, headers: [...fresh, ...held.headers], body: held.body, cached: true };
  }

  #learn(key: string, response: ApiResponse): void {
    const etag = headerValue(response.headers, 'etag');
    if (response.status !== 200 || !etag) return;
    const headers = withoutHeaders(response.headers, (name) => !OF_THE_BODY.test(name));
    copyBody(response.body, this.#memory.maxBytes, (body) => body && this.#keep(key, etag, headers, body));
  }

  /** Apart from `#learn`, so that `release` does not keep the answer alive. */
  #keep(key: string, etag: string, headers: RawHeaders, body: Buffer): void {
    const release = () => void this.#documents.delete(key);
    const document = { etag, headers, body, bytes: body.length, release };
    const earlier = this.#documents.get(key);
    if (earlier) this.#memory.remove(earlier);
    this.#documents.set(key, document);
    if (!this.#memory.weigh(document)) release();
  }
}
