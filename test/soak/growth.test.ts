import { execSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { Agent, type IncomingMessage } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { afterTest, endTest, tempFolder } from '../support/cleanup.js';
import { eventually } from '../support/far-end.js';
import { http2Client, http2Cluster } from '../support/http2.js';
import { CLI, start } from '../support/processes.js';
import { configMap, configMaps, plainClient, scriptedCluster } from '../support/proxied.js';
import { IS_FULL, LIMIT_MS, repeat, report, serveProbed, startProbed } from './support.js';

const WATCH = `${configMaps('default')}?watch=true`;
const ALL_SEEING = ['--inspect', '--record=calls.jsonl', '--log-level=warn'];
const quietWatches = () => scriptedCluster((_, response) => void response.write('{}\n'));

/** Each watch is two open files, here and in the proxy. */
const FITTING_WATCHES = Math.floor(((Number(execSync('ulimit -n')) || Infinity) - 300) / 2);

const difference = (before, after) => ({
  heldMb: after.heldMb - before.heldMb,
  cpuMs: after.cpuMs - before.cpuMs,
});

async function watches(count: number) {
  const proxy = await serveProbed((await quietWatches()).kubeconfig, ...ALL_SEEING);
  const [client, before] = [plainClient(proxy.url), await proxy.usage()];
  const open: IncomingMessage[] = [];
  await repeat(count, 50, async () => {
    const watch = await client.open(WATCH);
    expect(
      String(
        await once(
          watch.on('error', () => {}),
          'data',
        ),
      ),
    ).to.equal('{}\n');
    open.push(watch);
  });
  const cost = difference(before, await proxy.usage());
  for (const watch of open) watch.destroy();
  await proxy.usageWithAtMost(before.files + 1);
  return cost;
}

/** Over HTTP/2 on both sides. */
async function sharedWatches(count: number) {
  const { kubeconfig } = await http2Cluster((stream) => stream.respond(), {
    settings: { maxConcurrentStreams: 100 },
  });
  const local = join(tempFolder(), 'kubeconfig');
  const proxy = await serveProbed(kubeconfig, '--write-kubeconfig', local, ...ALL_SEEING);
  const before = await proxy.usage();
  const { open, session } = http2Client(local);
  await repeat(count, 50, async () => expect((await open(WATCH)).status).to.equal(200));
  const during = await proxy.usage();
  expect(during.files - before.files).to.be.below(count / 100 + 3);
  session.destroy();
  return difference(before, during);
}

const calls = (method: string) => async (count: number) => {
  const { kubeconfig, seen } = await scriptedCluster((request, response) => request.pipe(response));
  const proxy = await serveProbed(kubeconfig, ...ALL_SEEING);
  const [client, before, agent] = [
    plainClient(proxy.url),
    await proxy.usage(),
    new Agent({ keepAlive: true }),
  ];
  afterTest(() => agent.destroy());
  await repeat(count, 16, async (index) => {
    const body =
      method === 'PUT' ? JSON.stringify(configMap(`map-${index}`, { text: 'x'.repeat(1000) })) : undefined;
    const options = { method, agent, headers: { 'content-type': 'application/json' } };
    expect((await client.send(`${configMaps('default')}/map-${index}`, options, body)).status).to.equal(200);
    seen.length = 0;
  });
  return difference(before, await proxy.usage());
};

/** Counts from the start of the process, because that is when the files are read. */
async function watchedFiles(count: number) {
  const files = Array.from({ length: count }, (_, index) => [`part${index >> 5}/${index}.js`, `// ${index}`]);
  const project = tempFolder({
    ...Object.fromEntries(files),
    'package.json': '{}',
    'index.js': 'console.log("running"); setInterval(() => {}, 1e6)',
  });
  const run = startProbed(['run', '--kubeconfig', (await scriptedCluster()).kubeconfig, project]);
  await run.waitFor(/^running$/m);
  appendFileSync(join(project, files.at(-1)![0]!), '\n');
  await run.waitFor(/^running$/m, 2);
  return run.usage();
}

describe('soak', function () {
  this.timeout(LIMIT_MS);

  for (const [what, full, work] of [
    ['watches', Math.min(10_000, FITTING_WATCHES), watches],
    ['watches over HTTP/2', 10_000, sharedWatches],
    ['reads', 100_000, calls('GET')],
    ['written objects', 50_000, calls('PUT')],
    ['watched files', 20_000, watchedFiles],
  ] as const) {
    const count = Math.floor(IS_FULL ? full : full / 20);
    it(`${count} ${what} cost no more than ten times a tenth of them`, async () => {
      const tenth = await work(Math.floor(count / 10));
      await endTest();
      const whole = await work(count);
      report(
        [tenth, whole]
          .map(({ heldMb, cpuMs }) => `${heldMb.toFixed(1)} MB held, ${cpuMs.toFixed(0)} ms of CPU`)
          .join('; ten times: '),
      );
      // One MB is the noise of a collection. Time is judged only in a run that has the machine to itself.
      expect(whole.heldMb).to.be.below(10 * (Math.max(tenth.heldMb, 0) + 1));
      if (IS_FULL) expect(whole.cpuMs).to.be.below(12 * tenth.cpuMs);
    });
  }

  it('says when it runs out of open files, and recovers', async () => {
    const { kubeconfig } = await quietWatches();
    // Whether the last free file goes to a caller or to the server depends on the limit being odd or even.
    for (const limit of [100, 101]) {
      const proxy = start('sh', [
        '-c',
        `ulimit -n ${limit}; exec "$@"`,
        'sh',
        CLI,
        'serve',
        '-p0',
        '--kubeconfig',
        kubeconfig,
      ]);
      const client = plainClient(`http://${(await proxy.waitFor(/Starting to serve on (\S+)\n/))[1]}`);
      const tryWatch = () =>
        client.open(WATCH).then(
          (watch) => watch.on('error', () => {}),
          () => undefined,
        );
      const open: IncomingMessage[] = [];
      let last: IncomingMessage | undefined;
      while (open.length < limit && (last = await tryWatch())?.statusCode === 200) open.push(last);
      if (last) expect(await text(last)).to.include('ulimit -n');
      await proxy.waitFor(/no more open files.*ulimit -n/);

      expect(open.length).to.be.above(20);
      for (const watch of open) watch.destroy();
      await eventually(async () => (await tryWatch())?.statusCode === 200);
    }
  });
});
