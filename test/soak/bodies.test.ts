import { once } from 'node:events';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { setTimeout } from 'node:timers/promises';
import { expect } from 'chai';
import { configMaps, plainClient, scriptedCluster } from '../support/proxied.js';
import { IS_FULL, LIMIT_MS, report, serveProbed } from './support.js';

const MEGABYTE = Buffer.alloc(1_000_000, 'x');
const MEGABYTES = IS_FULL ? 1000 : 400;
/** V8 lets about 64 MB of dead buffers gather before it collects them. */
const MAX_GROWTH_MB = 120;

const large = () => Readable.from(Array.from({ length: MEGABYTES }, () => MEGABYTE));

/** Takes at most 100 MB a second, a fraction of what the sender offers. */
async function countSlowly(stream: Readable): Promise<number> {
  let bytes = 0;
  for await (const { length } of stream) {
    if ((bytes += length) % MEGABYTE.length < length) await setTimeout(10);
  }
  return bytes;
}

describe('soak', function () {
  this.timeout(LIMIT_MS);

  it(`${MEGABYTES} MB to a slow reader and to a slow server, in flat memory`, async () => {
    const { kubeconfig } = await scriptedCluster(async (request, response) => {
      if (request.method === 'GET') await pipeline(large(), response);
      else response.end(String(await countSlowly(request)));
    });
    const proxy = await serveProbed(kubeconfig, '--inspect', '--record=calls.jsonl');
    const client = plainClient(proxy.url);
    const before = await proxy.usage();

    expect(await countSlowly(await client.open(configMaps('default')))).to.equal(MEGABYTES * MEGABYTE.length);
    const upload = client.start(configMaps('default'), { method: 'POST' });
    const [[answer]] = await Promise.all([once(upload, 'response'), pipeline(large(), upload)]);
    expect(Number(await text(answer))).to.equal(MEGABYTES * MEGABYTE.length);

    const { peakMb } = await proxy.usage();
    report(`resident ${before.residentMb.toFixed(0)} MB, at the peak ${peakMb.toFixed(0)} MB`);
    expect(peakMb - before.residentMb).to.be.below(MAX_GROWTH_MB);
  });
});
