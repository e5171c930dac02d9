import { randomBytes, timingSafeEqual } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createRequire } from 'node:module';
import { KdevproxyError } from '../../base/errors.js';
import { systemReason } from '../../base/files/text.js';
import type { Logger } from '../../base/logger.js';
import { listen } from '../../http/listener/listen.js';
import type { UsedPermission } from '../../kube/permission.js';
import { queryValues, splitTarget } from '../../kube/request-target.js';
import { Feed } from './feed.js';
import type { Setup } from './protocol.js';
import { Streams } from './streams.js';

export interface InspectorOptions {
  readonly port: number;
  readonly setup: Setup;
  readonly permissions: () => readonly UsedPermission[];
  readonly logger: Logger;
}

export interface Inspector {
  /** Has the key. */
  readonly url: string;
  readonly feed: Feed;
  close(): Promise<void>;
}

const FILES = [
  { path: '/', file: 'index.html', type: 'text/html' },
  { path: '/main.js', file: 'main.js', type: 'text/javascript' },
  { path: '/style.css', file: 'style.css', type: 'text/css' },
];

/** With Trusted Types required and no policy, the browser refuses to parse any string as markup. */
const HEADERS = {
  'Content-Security-Policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'Cache-Control': 'no-store',
  'Referrer-Policy': 'no-referrer',
  'X-Content-Type-Options': 'nosniff',
};

/** Any other name is that of a web site which has pointed itself at this machine. */
const LOCAL_HOST = /^(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?$/i;

/** The page passes the key on in each URL. A cookie would go to every port of this machine. */
async function readPage(key: string): Promise<Map<string, { type: string; text: string }>> {
  const files = FILES.map(async ({ path, file, type }) => {
    const text = await readFile(createRequire(import.meta.url).resolve(`#page/${file}`), 'utf8');
    return [path, { type, text: text.replaceAll('{{key}}', key) }] as const;
  });
  return new Map(await Promise.all(files));
}

function holdsKey(query: string, key: string): boolean {
  const offered = Buffer.from(queryValues(query, 'key')[0] ?? '');
  return offered.length === key.length && timingSafeEqual(offered, Buffer.from(key));
}

const begin = (response: ServerResponse, status: number, type: string) =>
  response.writeHead(status, { ...HEADERS, 'Content-Type': `${type}; charset=utf-8` });

const refuse = (response: ServerResponse, status: number, reason: string) =>
  void begin(response, status, 'text/plain').end(`kdevproxy: ${reason}\n`);

function listenFailure(port: number, error: unknown): KdevproxyError {
  const cause = error instanceof KdevproxyError ? error.cause : error;
  return new KdevproxyError(
    'LISTEN_FAILED',
    `cannot serve the live page on port ${port}: ${systemReason(cause)}`,
    {
      hint: 'Choose another --inspect-port (0 picks a free one).',
      cause,
    },
  );
}

/** Serves the live page on loopback. */
export async function startInspector({
  port,
  setup,
  permissions,
  logger,
}: InspectorOptions): Promise<Inspector> {
  const key = randomBytes(16).toString('hex');
  const page = await readPage(key);
  const feed = new Feed(setup, permissions);
  const streams = new Streams();

  function answer({ url = '', method, headers }: IncomingMessage, response: ServerResponse): void {
    const { path, query } = splitTarget(url);
    if (!holdsKey(query, key))
      return refuse(
        response,
        401,
        'the key is missing or wrong. Open the URL that this start of kdevproxy printed.',
      );
    if (!LOCAL_HOST.test(headers.host ?? ''))
      return refuse(response, 403, 'the Host header does not name this machine. Open the page at 127.0.0.1.');
    if (method !== 'GET' && method !== 'HEAD')
      return refuse(response.setHeader('Allow', 'GET, HEAD'), 405, 'the page can only be read.');
    if (path === '/events')
      return streams.add(
        begin(response, 200, 'text/event-stream'),
        feed.newReader(String(headers['last-event-id'])),
      );
    const file = page.get(path);
    if (file) begin(response, 200, file.type).end(file.text);
    else refuse(response, 404, 'there is no such page.');
  }

  const listening = await listen(createServer(answer), { host: '127.0.0.1', port }, logger).catch(
    (error: unknown) => {
      throw listenFailure(port, error);
    },
  );
  return {
    url: `http://${listening.address}/?key=${key}`,
    feed,
    close: () => streams.close().then(() => listening.close()),
  };
}
