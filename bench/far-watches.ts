// Opening 100 watches on a real API server, over a link of 60 ms and 50 Mbit/s. The sandbox's front is left out:
// its own handshakes would take most of the time.
// `npm run bench:watches`. It needs kubectl on PATH.
import { join } from 'node:path';
import { freePort } from '../src/base/loopback.js';
import { formatTable } from '../src/cli/table.js';
import { openSandbox } from '../src/sandbox/open.js';
import { afterRun, endRun, tempFolder } from '../test/support/cleanup.js';
import { jsonClient } from '../test/support/sandbox.js';
import { CONTENDERS, PEER } from './contenders.js';
import { orderIn, spread } from './load.js';
import { clientOf, firstAnswer, kubeconfigFor } from './programs.js';
import { startSlowLink } from './slow-link.js';

const WATCHES = 100;
const ROUNDS = 25;
const NAMES = [PEER, 'serve', "run's path, HTTP/2"];
const TIMES = ['in a new proxy', 'again, as after a save'];
const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';

try {
  const sandbox = await openSandbox({ clusters: ['c-m-far'] });
  afterRun(() => sandbox.close());
  const { backend } = sandbox.model.clusters.get('c-m-far')!;
  const { resourceVersion } = (await jsonClient(backend).get(CONFIG_MAPS)).body.metadata;
  const link = await startSlowLink({ port: Number(new URL(backend.url).port) });
  afterRun(() => link.close());
  const far = { ...backend, url: `https://127.0.0.1:${link.port}` };
  const front = { ...far, caFile: join(tempFolder({ ca: far.ca }), 'ca'), kubeconfig: kubeconfigFor(far) };

  async function measure(name: string) {
    link.takeCounts();
    const program = CONTENDERS[name]!(front, await freePort());
    const endpoint = await firstAnswer(() => program.endpoint());
    const ms: number[] = [];
    while (ms.length < TIMES.length) {
      const [client, startedAt] = [clientOf(endpoint), performance.now()];
      const open = () => client.open(`${CONFIG_MAPS}?watch=true&resourceVersion=${resourceVersion}`);
      await Promise.all(Array.from({ length: WATCHES }, open));
      ms.push(performance.now() - startedAt);
      client.close();
      await firstAnswer(() => endpoint);
    }
    await program.stop();
    return { ms, connections: link.takeCounts().connections };
  }

  const rounds: Record<string, Awaited<ReturnType<typeof measure>>>[] = [];
  while (rounds.length < ROUNDS) {
    const round: (typeof rounds)[number] = {};
    for (const name of orderIn(rounds.length, NAMES)) round[name] = await measure(name);
    rounds.push(round);
  }
  for (const [index, time] of TIMES.entries()) {
    const rows = NAMES.map((name) => [
      name,
      spread(
        rounds.map((round) => round[name]!.ms[index]!),
        0,
      ),
      spread(
        rounds.map((round) => round[name]!.ms[index]! / round[PEER]!.ms[index]!),
        2,
      ),
      String(Math.max(...rounds.map((round) => round[name]!.connections))),
    ]);
    console.log(formatTable([[`${WATCHES} watches ${time}`, 'ms', `times ${PEER}`, 'connections'], ...rows]));
  }
} finally {
  await endRun();
}
