import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { extract } from 'tar';
import { EnvHttpProxyAgent, interceptors, request } from 'undici';
import { explain } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import { MIB } from '../../files/text.js';
import type { Archive } from './envtest-release.js';
import type { Search } from './search.js';

const MAX_ARCHIVE_BYTES = 512 * MIB;
const SILENCE_LIMIT_MS = 60_000;
const FOLDER_IN_ARCHIVE = 'controller-tools/envtest';

/** Passes bytes on, and logs a line for each tenth of `total`, or for every 5 MiB if that is unknown. */
function withProgress(total: number, logger: Logger) {
  const step = total > 0 ? total / 10 : 5 * MIB;
  const size = (bytes: number) => (bytes / MIB).toFixed(1);
  return async function* (chunks: AsyncIterable<Buffer>) {
    let received = 0;
    for await (const chunk of chunks) {
      const stepsBefore = Math.floor(received / step);
      received += chunk.length;
      if (received > MAX_ARCHIVE_BYTES) throw new Error(`it is larger than ${MAX_ARCHIVE_BYTES / MIB} MiB`);
      if (Math.floor(received / step) > stepsBefore || received === total) {
        const share =
          total > 0 ? ` of ${size(total)} MiB (${Math.floor((100 * received) / total)}%)` : ' MiB';
        logger.info(`downloaded ${size(received)}${share}`);
      }
      yield chunk;
    }
  };
}

/** Saves `url` as `file` and gives its SHA-512. */
async function download(url: string, file: string, { logger, signal }: Search): Promise<string> {
  const agent = new EnvHttpProxyAgent({ headersTimeout: SILENCE_LIMIT_MS, bodyTimeout: SILENCE_LIMIT_MS });
  try {
    const dispatcher = agent.compose(interceptors.redirect({ maxRedirections: 5 }));
    const { statusCode, headers, body } = await request(url, { dispatcher, signal });
    if (statusCode !== 200) {
      body.on('error', () => {}).destroy();
      throw new Error(`the server answered with status ${statusCode}`);
    }
    const hash = createHash('sha512');
    async function* hashed(chunks: AsyncIterable<Buffer>) {
      for await (const chunk of chunks) {
        hash.update(chunk);
        yield chunk;
      }
    }
    const total = Number(headers['content-length']);
    await pipeline(body, withProgress(total, logger), hashed, createWriteStream(file));
    return hash.digest('hex');
  } finally {
    await agent.destroy();
  }
}

/** Nothing is unpacked before the whole archive has matched its sum. */
export async function installFromArchive(
  { url, sha512 }: Archive,
  draft: string,
  search: Search,
): Promise<string> {
  search.logger.info(`downloading etcd and kube-apiserver from ${url}; this happens once`);
  const file = join(draft, 'envtest.tar.gz');
  const actual = await download(url, file, search).catch((cause: unknown) => {
    throw new Error(`cannot download ${url}: ${explain(cause)}`, { cause });
  });
  if (actual !== sha512) throw new Error(`${url} does not have the published SHA-512, so it was discarded`);
  await extract({ file, cwd: draft, strict: true, preserveOwner: false });
  return join(draft, FOLDER_IN_ARCHIVE);
}
