import { expect } from 'chai';
import { crashHint, Hints, lookupHint } from '../../src/runner/hints.js';
import { keptLog } from '../support/log.js';

const NO_KIND = String.raw`{"level":"error","error":"no matches for kind \"Widget\" in version \"a.io/v1\""}`;

describe("a crash's hint", () => {
  const cases: [output: string, hint: RegExp | undefined][] = [
    [`${NO_KIND}\nStopping and waiting for leader election runnables`, /the kind Widget.*--crds/],
    ['kubernetes.client.exceptions.ApiException: (404)\nReason: Not Found', /--crds/],
    ['ERROR setup WATCH_NAMESPACE must be set', /-e WATCH_NAMESPACE=VALUE/],
    ['\u001B[31mmissing required environment variable "DB_URL"\u001B[0m', /-e DB_URL=/],
    ['unable to find OPERATOR_NAMESPACE env var', /-e OPERATOR_NAMESPACE=/],
    ['environment variable $IMAGE is not set', /-e IMAGE=/],
    ["Traceback (most recent call last):\nKeyError: 'POD_NAME'", /-e POD_NAME=/],
    ['./op: 2: LEVEL: parameter not set', /-e LEVEL=/],
    ['error listening on :8081: listen tcp :8081: bind: address already in use', /^port 8081 is in use/],
    ['Error: listen EADDRINUSE: address already in use :::8080\n    at Server.listen', /^port 8080 /],
    ['java.net.BindException: Address already in use', /^a port that/],
    ['pods is forbidden: User "a" cannot list resource "pods"', /refused.*--rbac-out/],
    [
      'leader election lost\n{"error": "acquiring secret to update certificates: Secret \\"op-cert\\" not found"}',
      /the Secret op-cert.*--deployment/,
    ],
    ['unable to find leader election namespace: not running in-cluster', /elects a leader.*--in-pod/],
    ['problem running manager {"error": "leader election lost"}', /lost its Lease/],
    ['KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT must be defined', /pod's files.*--in-pod/],
    ['open /tmp/k8s-webhook-server/serving-certs/tls.crt: no such file or directory', /--webhooks/],
    ['flag provided but not defined: -zap\nUsage of manager:', /the flag -zap\./],
    [`${NO_KIND}\npanic: runtime error: invalid memory address\n\ngoroutine 1`, undefined],
    [`${NO_KIND}\n${'reconciled\n'.repeat(100)}`, undefined],
    ['ERROR not found', undefined],
    ['', undefined],
  ];
  for (const [output, hint] of cases) {
    it(`fits ${JSON.stringify(output.slice(0, 60))}`, () => {
      if (hint) expect(crashHint(output)).to.match(hint);
      else expect(crashHint(output)).to.equal(undefined);
    });
  }

  it("comes once, for a crash alone, and from that process's output", () => {
    const { logger, warnings } = keptLog();
    const hints = new Hints(logger, () => false);
    const counts = (
      [
        [NO_KIND, false],
        ['', true],
        [NO_KIND, true],
        [NO_KIND, true],
      ] as const
    ).map(([text, crashes]) => {
      hints.hear(text);
      hints.exited(crashes);
      return warnings.length;
    });
    expect(counts).to.eql([0, 0, 1, 1]);
  });
});

describe('a failed look-up of a Service', () => {
  for (const [line, forward] of [
    [
      'Get "http://db.shop.svc:8080/": dial tcp: lookup db.shop.svc on 127.0.0.53:53: no such host',
      'shop/db:8080',
    ],
    ['Error: getaddrinfo ENOTFOUND db-0.db.shop.svc.cluster.local', 'shop/db:PORT'],
    ["HTTPConnectionPool(host='db.shop.svc', port=80): [Errno -2] Name or service not known", 'shop/db:80'],
    ['java.net.UnknownHostException: db.shop.svc.cluster.local', 'shop/db:PORT'],
  ]) {
    it(`is seen in ${line}`, () => {
      expect(lookupHint(line!)).to.include('--cluster-network').and.include(`--forward ${forward}.`);
    });
  }

  it("is seen across chunks, once, and not with the cluster's network or in a call that worked", () => {
    const counts = [false, true].map((hasNetwork) => {
      const { logger, warnings } = keptLog();
      // A save can turn it on.
      let isOn = false;
      const hints = new Hints(logger, () => isOn);
      isOn = hasNetwork;
      for (const text of [
        'calling a.b.svc\n',
        'lookup db.shop.s',
        'vc: no such host\n',
        'lookup c.d.svc: no such host\n',
      ])
        hints.hear(text);
      return warnings.map((warning) => /\S+\.svc/.exec(warning)?.[0]);
    });
    expect(counts).to.eql([['db.shop.svc'], []]);
  });
});
