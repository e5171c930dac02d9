import { randomBytes } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { createServer, type IncomingMessage, request } from 'node:http';
import { dirname, join } from 'node:path';
import { json } from 'node:stream/consumers';
import * as v from 'valibot';
import { codeOf, explain, KdevproxyError } from '../base/errors.js';
import { silentLogger } from '../base/logger.js';
import { type Listening, listen } from '../http/listener/listen.js';
import type { SandboxControls } from './sandbox.js';

const Outcome = v.nullable(
  v.object({
    code: v.fallback(v.picklist(['INVALID_OPTION', 'SANDBOX_FAILED']), 'SANDBOX_FAILED'),
    message: v.string(),
  }),
);

/** The folder is private, so only the sandbox's owner learns this URL and the key in it. */
const addressFileBeside = (kubeconfigPath: string) => join(dirname(kubeconfigPath), 'controls.url');

/** Lets `joinSandbox` use the controls from other processes. @internal */
export async function serveControls(controls: SandboxControls, kubeconfigPath: string): Promise<Listening> {
  const key = randomBytes(24).toString('hex');
  const byName = new Map<string, (cluster: string) => Promise<void>>(Object.entries(controls));
  const server = createServer((call, answer) => {
    const [, given, name = '', query] = call.url!.split('/');
    const control = given === key && byName.get(name);
    if (!control) return void answer.writeHead(404).end();
    control(new URLSearchParams(query).get('cluster') ?? '').then(
      () => answer.end('null'),
      (error: unknown) => answer.end(JSON.stringify({ code: codeOf(error), message: explain(error) })),
    );
  });
  const listening = await listen(server, { host: '127.0.0.1', port: 0 }, silentLogger);
  await writeFile(addressFileBeside(kubeconfigPath), `http://${listening.address}/${key}`, { mode: 0o600 });
  return listening;
}

/**
 * The controls of a sandbox that runs in another process, such as a test runner's main one.
 * `kubeconfigPath` is that sandbox's. There is nothing to close.
 */
export async function joinSandbox(kubeconfigPath: string): Promise<SandboxControls> {
  const notRunning = (cause: unknown): never => {
    throw new KdevproxyError('SANDBOX_FAILED', `no sandbox runs with the kubeconfig ${kubeconfigPath}`, {
      hint: 'Give the kubeconfigPath of a sandbox from startSandbox() that is not closed yet.',
      cause,
    });
  };
  // A test runner gives undefined for a value that its setup has not provided.
  if (typeof kubeconfigPath !== 'string') notRunning(undefined);
  const address = await readFile(addressFileBeside(kubeconfigPath), 'utf8').catch(notRunning);

  async function use(name: keyof SandboxControls, cluster = ''): Promise<void> {
    const url = `${address}/${name}/${new URLSearchParams({ cluster }).toString()}`;
    const answered = new Promise<IncomingMessage>((resolve, reject) => {
      request(url, { method: 'POST', agent: false }, resolve).on('error', reject).end();
    });
    const failure = v.parse(Outcome, await answered.then(json).catch(notRunning));
    if (failure) throw new KdevproxyError(failure.code, failure.message);
  }

  return {
    reset: () => use('reset'),
    snapshot: () => use('snapshot'),
    expireToken: () => use('expireToken'),
    renewToken: () => use('renewToken'),
    disconnect: (cluster) => use('disconnect', cluster),
    reconnect: (cluster) => use('reconnect', cluster),
    restartFront: () => use('restartFront'),
  };
}
