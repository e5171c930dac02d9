import { createSocket } from 'node:dgram';
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { expect } from 'chai';
import { listenOnLoopback } from '../../../src/base/loopback.js';
import { Directory } from '../../../src/features/network/directory.js';
import { type Records, readingsOf } from '../../../src/features/network/names.js';
import { lookupOrder, NameServer, resolverSettings } from '../../../src/features/network/namespace/dns.js';
import { parseForwards, wantsClusterNetwork } from '../../../src/features/network/options.js';
import { closeAfterTest } from '../../support/cleanup.js';

describe('the readings of a name', () => {
  const cases: Record<string, string[]> = {
    db: ['own/db'],
    'DB.Shop.': ['own/shop db', 'shop/db'],
    'db.shop.svc': ['shop/db'],
    'db.shop.svc.cluster.local': ['shop/db'],
    'db.shop.svc.k8s.example': ['shop/db'],
    'svc.svc.svc': ['svc/svc'],
    'db-0.db.shop': ['shop/db db-0'],
    '_sql._tcp.db.shop.svc': ['shop/db _sql._tcp'],
    '10-1-2-3.shop.pod.cluster.local': ['shop 10.1.2.3'],
    'fd00--5.shop.pod': ['shop fd00::5'],
    '_ldap._tcp.own.svc.cluster.local': [],
    'a.b.example.com': [],
    'db.shop.svc.own.svc.cluster.local': ['shop/db'],
    'db/../secrets': [],
    '': [],
  };
  for (const [name, expected] of Object.entries(cases)) {
    it(`of "${name}"`, () => {
      const readings = readingsOf(name, 'own').map((each) =>
        'address' in each
          ? `${each.namespace} ${each.address}`
          : `${each.namespace}/${each.name} ${each.host.join('.')}`.trim(),
      );
      expect(readings).to.eql(expected);
    });
  }
});

describe("the child's name server, asked by c-ares", () => {
  const many = Array.from({ length: 200 }, (_, index) => `10.0.0.${index}`);

  async function serve(find: (name: string) => Promise<Records | undefined>, upstream: number[] = []) {
    const names = new NameServer(find, () => upstream.map((port) => ({ host: '127.0.0.1', port })));
    const port = await listenOnLoopback(closeAfterTest(createServer((socket) => names.serveTcp(socket))));
    const udp = closeAfterTest(createSocket('udp4'));
    await once(udp.bind(port, '127.0.0.1'), 'listening');
    names.serveUdp(udp);
    const resolver = new Resolver({ tries: 1, timeout: 20_000 });
    resolver.setServers([`127.0.0.1:${port}`]);
    return { port, udp, resolver };
  }

  it('gives each family its addresses, and a long answer over TCP', async () => {
    const { resolver } = await serve(async () => ({ addresses: [...many, 'fd00::5', '::1:0'] }));
    expect(await resolver.resolve4('db.shop.svc')).to.eql(many);
    expect((await resolver.resolve6('db.shop.svc'))[0]).to.equal('fd00::5');
  });

  it("passes other names on over both protocols, but never the cluster's", async () => {
    const outside = await serve(async () => ({ addresses: many }));
    const { resolver } = await serve(async () => undefined, [outside.port]);
    expect(await resolver.resolve4('example.test')).to.eql(many);
    expect(await resolver.resolve4('db.shop.svc').catch(({ code }) => code)).to.equal('ENOTFOUND');
  });

  it('finds other names while the cluster does not answer, and after a broken query', async () => {
    const outside = await serve(async () => ({ addresses: ['203.0.113.7'] }));
    const { resolver, port } = await serve(() => new Promise(() => {}), [outside.port]);
    outside.udp.send('short', port, '127.0.0.1');
    expect(await resolver.resolve4('example.test')).to.eql(['203.0.113.7']);
  });

  it("keeps the machine's search list, options and other sources", () => {
    const machines = '# ours\r\nnameserver 192.0.2.1\r\ndomain old\r\nsearch a.test\tb.test\r\noptions edns0';
    expect(resolverSettings(machines, '127.0.0.53', 'own.svc')).to.equal(
      'nameserver 127.0.0.53\nsearch own.svc a.test b.test\noptions edns0\n',
    );
    expect(lookupOrder('passwd: files\nhosts: resolve [!UNAVAIL=return] dns\n')).to.equal(
      'passwd: files\nhosts: files dns resolve [!UNAVAIL=return] dns\n',
    );
  });
});

describe('a look-up of which both calls fail', () => {
  it('gives the same reason whichever fails first, so that the log has it once', async () => {
    for (const slow of ['/services', '/endpointslices']) {
      const json = async (_: string, target: string) => {
        if (target.includes(slow)) await setImmediate();
        throw new Error(target);
      };
      const directory = new Directory({ json } as any);
      expect(await directory.service({ namespace: 'shop', name: 'db' }).catch(String)).to.include(
        '/services/db',
      );
    }
  });
});

describe("the network's options", () => {
  const service = { namespace: 'shop', name: 'db' };

  it('read --forward', () => {
    expect(
      parseForwards({ forward: ['shop/db:5432', 'shop/db:5432', '0:shop/db:sql', '0:shop/db:80'] }),
    ).to.eql([
      { local: 5432, service, port: 5432 },
      { local: 0, service, port: 'sql' },
      { local: 0, service, port: 80 },
    ]);
  });

  for (const [problem, ...forward] of [
    ['does not name a port of a Service', 'db:5432'],
    ['does not name a port of a Service', 'shop/db'],
    ['does not name a port of a Service', ''],
    ['needs a local port', 'shop/db:sql'],
    ['outside 1 to 65535', 'shop/db:0'],
    ['outside 1 to 65535', '70000:shop/db:80'],
    ['local port 80 twice', 'shop/db:80', 'shop/web:80'],
  ])
    it(`refuse --forward "${forward.join(' ')}"`, () =>
      expect(() => parseForwards({ forward })).to.throw(problem));

  it('turn the network on for rules with ports or a process, unless told otherwise', () => {
    const given = [{}, { pods: [{ logs: 'a' }] }, { pods: [{ run: 'a' }] }, { pods: [{ ports: { 1: 2 } }] }];
    expect(given.map(wantsClusterNetwork)).to.eql([false, false, true, true]);
    expect(wantsClusterNetwork({ ...given[2], clusterNetwork: false })).to.equal(false);
  });
});
