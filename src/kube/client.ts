import * as v from 'valibot';
import { onAbort } from '../base/abort.js';
import { attempt } from '../base/attempt.js';
import { KdevproxyError } from '../base/errors.js';
import { yamlSafeJson } from '../base/files/yaml-json.js';
import { withinLimit } from '../base/waiting.js';
import { discard, readBody } from './body.js';
import { readWatch } from './codec/watch.js';
import type { ApiResponse, Handler } from './handler.js';
import { unlessStatus } from './refusals.js';
import { parseRequestInfo } from './request-info.js';

const MAX_ANSWER_BYTES = 64 * 1024 * 1024;

export interface CallOptions {
  /** Sent as JSON. A bigint keeps all its digits. */
  readonly body?: unknown;
  readonly contentType?: string;
  readonly accept?: string;
  /** Counts from when the login is done, so that a prompt does not use it up. */
  readonly timeoutMs?: number;
}

export interface Answer extends ApiResponse {
  readonly body: Buffer;
}

export interface ClientOptions {
  /** Aborts calls that are under way. */
  readonly signal?: AbortSignal | undefined;
  /** Awaited before each call's clock starts. */
  readonly login?: (() => Promise<unknown>) | undefined;
}

const parseJson = (bytes: Buffer) => attempt((): unknown => JSON.parse(bytes.toString()));

/** Rancher's own errors have the second form. */
const Message = v.union([
  v.object({ message: v.string() }),
  v.pipe(
    v.object({ Message: v.string() }),
    v.transform((error) => ({ message: error.Message })),
  ),
]);

/** The `API_ERROR` for a failed call, in the server's words. */
export function apiError(call: string, answer: Answer): KdevproxyError {
  const said = v.safeParse(Message, parseJson(answer.body));
  const reason = said.success ? said.output.message : answer.body.toString('utf8', 0, 200).trim();
  return new KdevproxyError(
    'API_ERROR',
    `${call} failed with status ${answer.status}${reason && `: ${reason}`}`,
    {
      status: answer.status,
    },
  );
}

/** Makes our own calls. They go through a Handler like any other, so they keep the prefix too. */
export class KubeClient {
  readonly #handler: Handler;
  readonly #options: ClientOptions;

  constructor(handler: Handler, options: ClientOptions = {}) {
    this.#handler = handler;
    this.#options = options;
  }

  /** Gives any answer, whatever its status. */
  async send(method: string, target: string, options: CallOptions = {}): Promise<Answer> {
    const { signal, login } = this.#options;
    const { timeoutMs = 60_000 } = options;
    await login?.();
    const late = () =>
      new KdevproxyError('UNREACHABLE', `${method} ${target} got no answer within ${timeoutMs / 1000} s`, {
        hint: 'Check your network or VPN, or run `kdevproxy doctor`.',
      });
    return withinLimit({ signal, timeoutMs }, late, async (hangup) => {
      const response = await this.open(method, target, options, hangup);
      return { ...response, body: await readBody(response.body, MAX_ANSWER_BYTES) };
    });
  }

  /** Gives the checked JSON of a 2xx answer. Any other is an `API_ERROR` that has the `status`. */
  async json<T>(
    method: string,
    target: string,
    schema: v.GenericSchema<unknown, T>,
    options?: CallOptions,
  ): Promise<T> {
    const answer = await this.send(method, target, options);
    if (answer.status >= 300) throw apiError(`${method} ${target}`, answer);
    const parsed = v.safeParse(schema, parseJson(answer.body));
    if (parsed.success) return parsed.output;
    throw new KdevproxyError('API_ERROR', `the answer to ${method} ${target} is not what Kubernetes sends`, {
      hint: "Check the kubeconfig's server URL.",
      status: answer.status,
    });
  }

  /** A GET that gives nothing for 404. */
  find<T>(target: string, schema: v.GenericSchema<unknown, T>): Promise<T | undefined> {
    return this.json('GET', target, schema).catch(unlessStatus(404));
  }

  /** The JSON events of a watch, until the server ends it. Any status but 200 is an `API_ERROR`. */
  async *watch(target: string, signal: AbortSignal): AsyncGenerator<unknown, void> {
    await this.#options.login?.();
    const hangup = new AbortController();
    const stopListening = onAbort(signal, () => hangup.abort());
    try {
      const response = await this.open('GET', target, {}, hangup.signal);
      const { status, body } = response;
      if (status !== 200) throw apiError(`GET ${target}`, { ...response, body: await readBody(body) });
      onAbort(hangup.signal, () => discard(body));
      for await (const { frame } of readWatch(response)) yield JSON.parse(frame.toString());
    } finally {
      stopListening();
      hangup.abort();
    }
  }

  /** Gives the head of the answer as soon as it comes. It has no time limit, and awaits no login. */
  open(method: string, target: string, options: CallOptions, signal: AbortSignal): Promise<ApiResponse> {
    const headers = ['Accept', options.accept ?? 'application/json', 'User-Agent', 'kdevproxy'];
    const body = options.body === undefined ? undefined : Buffer.from(yamlSafeJson(options.body));
    if (body) headers.push('Content-Type', options.contentType ?? 'application/json');
    const info = parseRequestInfo(method, target);
    return this.#handler({ method, target, headers, body, info, signal });
  }
}
