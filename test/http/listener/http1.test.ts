import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { expect } from 'chai';
import { startProxy } from '../../../src/index.js';
import { afterTest, closeAfterTest } from '../../support/cleanup.js';
import { eventually } from '../../support/far-end.js';
import { answerWith, http2Cluster } from '../../support/http2.js';
import { CLI, start } from '../../support/processes.js';
import { clientOf, plainClient, scriptedCluster } from '../../support/proxied.js';
import { writeUntilStalled } from '../../support/stalling.js';

describe('HTTP/1.1 on the TLS listener', () => {
  it('takes a write that comes while the last answer is still going out', async () => {
    const { server, seen, kubeconfig } = await scriptedCluster((incoming, response) => {
      if (incoming.method === 'POST') incoming.resume().on('end', () => response.writeHead(201).end());
    });
    const { kubeconfigPath } = closeAfterTest(await startProxy({ kubeconfig }));
    const { clusters, users } = JSON.parse(readFileSync(kubeconfigPath, 'utf8'));
    const { server: url, 'certificate-authority-data': ca } = clusters[0].cluster;
    const caller = connect({ host: '127.0.0.1', port: Number(new URL(url).port), ca: atob(ca) });
    afterTest(() => caller.destroy());
    const head = `HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ${users[0].user.token}\r\n`;

    caller.write(`GET /list ${head}\r\n`);
    const [, list] = await once(server, 'request');
    await writeUntilStalled(list, () => clientOf(kubeconfigPath).get('/version'));
    // It spans several TLS records.
    caller.write(`POST / ${head}Connection: close\r\nContent-Length: 40000\r\n\r\n${'x'.repeat(40_000)}`);
    await eventually(() => seen.length === 2 || list.destroyed);
    list.end();
    expect((await text(caller)).match(/HTTP\/1.1 \d+/g)).to.deep.equal(['HTTP/1.1 200', 'HTTP/1.1 201']);
  });
});

describe('HTTP/1.1 on the plain listener', () => {
  it('passes large answers that state no length, also on a newer Node', async () => {
    const list = 'x'.repeat(5_000_000);
    const { kubeconfig } = await http2Cluster((stream) => answerWith(stream, list));
    const node = process.env.KDEVPROXY_TEST_NEWER_NODE ?? process.execPath;
    const { waitFor } = start(node, [CLI, 'serve', '--kubeconfig', kubeconfig, '--port=0']);
    const { send } = plainClient(`http://${(await waitFor(/serve on (\S+)\n/))[1]}`);
    for (let round = 0; round < 3; round++) expect((await send('/list')).body).to.have.length(list.length);
  });
});
