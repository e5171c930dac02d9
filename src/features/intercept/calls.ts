// The laptop's end of a webhook's call, which the relay keeps until it has the whole answer.
import { type IncomingMessage, request } from 'node:http';
import type { ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import { json } from 'node:stream/consumers';
import { connect } from 'node:tls';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { explain } from '../../base/errors.js';
import { printable } from '../../base/logger.js';
import { MAX_OBJECT_BYTES, readBody } from '../../kube/body.js';
import type { Answer } from '../../pod/relay/contract.js';
import type { LocalPorts } from './local-ports.js';

/** Whoever can reach the Service chooses these words. */
const MAX_SUBJECT = 500;

const Call = v.object({
  method: v.string(),
  path: v.string(),
  headers: v.record(v.string(), v.union([v.string(), v.array(v.string())])),
  body: v.string(),
});
type Call = v.InferOutput<typeof Call>;

// All that is shown of a review. Its objects, its patch and the words of a refusal may hold secrets.
const Asked = v.object({
  request: v.union([
    v.object({
      operation: v.string(),
      resource: v.object({ resource: v.string() }),
      subResource: v.optional(v.string()),
      namespace: v.optional(v.string()),
      name: v.optional(v.string()),
      dryRun: v.nullish(v.boolean()),
    }),
    v.object({ desiredAPIVersion: v.string() }),
  ]),
});
const Answered = v.object({
  response: v.object({
    allowed: v.optional(v.boolean()),
    patch: v.nullish(v.string()),
    result: v.nullish(v.object({ status: v.optional(v.string()) })),
  }),
});

const decoded = <T>(schema: v.GenericSchema<unknown, T>, body: string) =>
  attempt(() => v.parse(schema, JSON.parse(Buffer.from(body, 'base64').toString())));
const joined = (...parts: (string | undefined)[]) => parts.filter(Boolean).join('/');

export function subjectOf({ method, path, body }: Omit<Call, 'headers'>): string {
  const [hook, asked] = [path.split('?')[0]!, decoded(Asked, body)?.request];
  if (!asked) return `${method} ${hook}`;
  if ('desiredAPIVersion' in asked) return `${hook} convert to ${asked.desiredAPIVersion}`;
  const { operation, resource, subResource, namespace, name, dryRun } = asked;
  const words = [
    hook,
    operation.toLowerCase(),
    joined(resource.resource, subResource),
    joined(namespace, name),
  ];
  return `${words.filter(Boolean).join(' ')}${dryRun ? ' (dry run)' : ''}`;
}

export function verdictOf({ status, body }: Omit<Answer, 'headers'>): string {
  const response = status === 200 ? decoded(Answered, body)?.response : undefined;
  if (!response) return String(status);
  if (response.result) return response.result.status === 'Success' ? 'converted' : 'failed';
  return response.allowed ? (response.patch ? 'patched' : 'allowed') : 'denied';
}

/** The operator's certificate is for the Service's name, and we have dialled this machine. */
async function ask(socket: Socket, { body, ...call }: Call, signal: AbortSignal): Promise<Answer> {
  const servername = /^.*\.svc/.exec(String(call.headers['host']))?.[0] ?? '';
  const secure = connect({ socket, servername, ca: [], rejectUnauthorized: false });
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      request({ ...call, signal, createConnection: () => secure }, resolve)
        .on('error', reject)
        .end(body, 'base64'),
    );
    const { connection: _, 'keep-alive': __, 'transfer-encoding': ___, ...headers } = response.headers;
    const bytes = await readBody(response, 2 * MAX_OBJECT_BYTES);
    return { status: response.statusCode!, headers, body: bytes.toString('base64') };
  } finally {
    secure.destroy();
  }
}

/** Ends the stream with the operator's answer, or with nothing, which leaves the call to the deployed Pods. */
export async function answerCall(stream: ServerHttp2Stream, port: number, ports: LocalPorts): Promise<void> {
  const takenBack = new AbortController();
  const { signal } = takenBack;
  stream.on('close', () => takenBack.abort()).respond({ ':status': 200 });
  const call = v.parse(Call, await json(stream.iterator({ destroyOnReturn: false })));
  const [began, subject] = [performance.now(), `webhook ${subjectOf(call).slice(0, MAX_SUBJECT)}`];
  const log = (level: 'info' | 'warn', outcome: string) =>
    ports.logger[level](printable(`${subject}: ${outcome} ${Math.round(performance.now() - began)}ms`));
  const tryOnce = async () => {
    const socket = await ports.dial(port, () => !signal.aborted, subject);
    return socket && ask(socket, call, signal);
  };
  try {
    // If a restart has cut the call, the second try waits for the new operator.
    const answer = await tryOnce().catch((error: unknown) =>
      signal.aborted ? Promise.reject(error) : tryOnce(),
    );
    stream.end(answer && JSON.stringify(answer));
    if (answer) log(answer.status >= 400 && call.method === 'POST' ? 'warn' : 'info', verdictOf(answer));
  } catch (error) {
    stream.end();
    log(
      'warn',
      `the cluster goes on without your operator (${signal.aborted ? 'no answer' : explain(error)}) after`,
    );
  }
}
