import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { chmod } from 'node:fs/promises';
import { get, type IncomingMessage } from 'node:http';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { extract } from 'tar';
import { explain } from '../../base/errors.js';
import { MIB } from '../../base/files/text.js';
import type { Logger } from '../../base/logger.js';
import { listOf } from '../../base/options/options.js';
import { readAuthorities } from '../../cluster/kubeconfig/pem.js';
import { connectTo } from '../../cluster/routes/fetch.js';
import { readBody } from '../../kube/body.js';
import type { Archive } from './releases.js';
import type { Search } from './search.js';

const MAX_BYTES = 512 * MIB;
const SILENCE_LIMIT_MS = 60_000;
const MAX_REDIRECTS = 5;
const SERVER = { name: 'the server', hint: 'Check your network and HTTPS_PROXY.' };
const FOLDER_IN_ARCHIVE = 'controller-tools/envtest';

type Reach = Pick<Search, 'ignoreProxyEnv' | 'extraCa' | 'signal'>;

/** Passes bytes on, and logs a line for each tenth of `total`, or for every 5 MiB if that is unknown. */
function withProgress(total: number, logger: Logger) {
  const step = total > 0 ? total / 10 : 5 * MIB;
  const size = (bytes: number) => (bytes / MIB).toFixed(1);
  return async function* (chunks: AsyncIterable<Buffer>) {
    let received = 0;
    for await (const chunk of chunks) {
      const stepsBefore = Math.floor(received / step);
      received += chunk.length;
      if (received > MAX_BYTES) throw new Error(`it is larger than ${MAX_BYTES / MIB} MiB`);
      if (Math.floor(received / step) > stepsBefore || received === total) {
        const share =
          total > 0 ? ` of ${size(total)} MiB (${Math.floor((100 * received) / total)}%)` : ' MiB';
        logger.info(`downloaded ${size(received)}${share}`);
      }
      yield chunk;
    }
  };
}

/** The body at `url`, after any redirects, reached by the same proxy rules as a cluster. */
async function open(url: URL, search: Reach, redirectsLeft = MAX_REDIRECTS): Promise<IncomingMessage> {
  const { ignoreProxyEnv, extraCa, signal = new AbortController().signal } = search;
  const extraAuthorities = (
    await Promise.all(listOf(extraCa).map((file) => readAuthorities({ file })))
  ).flat();
  const settings = { role: SERVER, authorities: undefined, extraAuthorities, ignoreProxyEnv, signal };
  const socket = await connectTo(url, settings);
  socket.setTimeout(SILENCE_LIMIT_MS, () => socket.destroy(new Error('the server has gone silent')));
  const headers = { Host: url.host, 'User-Agent': 'kdevproxy' };
  const answer = await new Promise<IncomingMessage>((resolve, reject) => {
    const call = { path: url.pathname + url.search, headers, createConnection: () => socket, signal };
    get(call, resolve).on('error', reject);
  });
  if (answer.statusCode === 200) return answer;
  socket.destroy();
  const next = answer.headers.location && new URL(answer.headers.location, url);
  const isFollowed = next && redirectsLeft > 0 && [url.protocol, 'https:'].includes(next.protocol);
  if (isFollowed) return open(next, search, redirectsLeft - 1);
  throw new Error(`the server answered with status ${answer.statusCode}`);
}

export async function download<T>(
  url: string,
  search: Reach,
  read: (body: IncomingMessage) => Promise<T>,
): Promise<T> {
  try {
    return await read(await open(new URL(url), search));
  } catch (cause) {
    throw new Error(`cannot download ${url}: ${explain(cause)}`, { cause });
  }
}

/** Saves `url` as `file`, and fails unless it has the `sum`, which is in hexadecimal. */
async function save(url: string, file: string, bits: 256 | 512, sum: string, search: Search): Promise<void> {
  await download(url, search, (body) =>
    pipeline(
      body,
      withProgress(Number(body.headers['content-length']), search.logger),
      createWriteStream(file),
    ),
  );
  const hash = createHash(`sha${bits}`);
  await pipeline(createReadStream(file), hash);
  if (hash.digest('hex') !== sum)
    throw new Error(`${url} does not have the published SHA-${bits}, so it was discarded`);
}

/** Nothing is unpacked before the whole archive has matched its sum. */
export async function installFromArchive(
  { url, sha512 }: Archive,
  draft: string,
  search: Search,
): Promise<string> {
  search.logger.info(`downloading etcd and kube-apiserver from ${url}; this happens once`);
  const file = join(draft, 'envtest.tar.gz');
  await save(url, file, 512, sha512, search);
  await extract({ file, cwd: draft, strict: true, preserveOwner: false });
  return join(draft, FOLDER_IN_ARCHIVE);
}

/** For a program of a Kubernetes release, which has its sum beside it. */
export async function installProgram(url: string, draft: string, search: Search): Promise<string> {
  search.logger.info(`downloading ${url}; this happens once`);
  const published = await download(`${url}.sha256`, search, readBody);
  const file = join(draft, basename(url));
  await save(url, file, 256, published.toString('latin1', 0, 64), search);
  await chmod(file, 0o755);
  return draft;
}
