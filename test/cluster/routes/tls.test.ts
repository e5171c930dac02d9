import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { explain } from '../../../src/base/errors.js';
import { createAuthority } from '../../../src/base/pki/authority.js';
import { unreachable } from '../../../src/cluster/routes/dial.js';
import { tempFolder } from '../../support/cleanup.js';
import {
  authority,
  configFor,
  connectTo,
  failureOf,
  save,
  setEnv,
  startFarEnd,
} from '../../support/far-end.js';
import { sparePort } from '../../support/ports.js';
import { needProgram, skip } from '../../support/programs.js';

/** A root, an intermediate and a server's certificate, as an inspecting gateway has them. */
function gatewayChain(openssl: string) {
  const cwd = tempFolder();
  const issue = (name: string, ...rest: string[]) => {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`];
    execFileSync(openssl, ['req', '-x509', ...key, '-subj', `/CN=${name}`, '-out', name, ...rest], {
      cwd,
      stdio: 'pipe',
    });
    return readFileSync(join(cwd, name), 'utf8');
  };
  const by = (issuer: string) => ['-CA', issuer, '-CAkey', `${issuer}.key`];
  const [root, intermediate] = [issue('Root'), issue('Gateway', ...by('Root'))];
  const cert = issue('leaf', ...by('Gateway'), '-addext', 'subjectAltName=IP:127.0.0.1');
  return { root, intermediate, tls: { cert, key: readFileSync(join(cwd, 'leaf.key'), 'utf8') } };
}

describe('TLS to the cluster', () => {
  it('names the issuer and the flag, and sends nothing, until --extra-ca has the intermediate or the chain', async function () {
    const { root, intermediate, tls } = gatewayChain(needProgram(this, 'openssl'));
    const end = await startFarEnd({ tls });
    const { status } = await connectTo(configFor(end.origin));
    // The second try would resume the first one's session, if that had been kept.
    for (const error of [await failureOf(status()), await failureOf(status())]) {
      expect([error.code, explain(error)].join()).to.match(
        /^UNTRUSTED.*issued by "CN=Gateway", is not trusted \(unable to [a-z ]+\).*--extra-ca/,
      );
    }
    expect(end.seen).to.deep.equal([]);
    for (const bundle of [intermediate, `# chain\r\n${(root + intermediate).replaceAll('\n', '\r\n  ')}`]) {
      expect(await (await connectTo(configFor(end.origin), { extraCa: save(bundle) })).status()).to.equal(
        200,
      );
    }
  });

  it("keeps the kubeconfig's CA beside --extra-ca", async () => {
    const extraCa = save((await createAuthority('Other')).cert);
    expect(await (await connectTo(configFor((await startFarEnd()).origin), { extraCa })).status()).to.equal(
      200,
    );
  });

  it("trusts the system's list only when the kubeconfig has no CA", async () => {
    const end = await startFarEnd();
    setEnv({ SSL_CERT_FILE: save(authority.cert) });
    const trusting = (data: string) =>
      connectTo(configFor(end.origin, undefined, { 'certificate-authority-data': data }));
    expect(await (await trusting('')).status()).to.equal(200);
    expect(
      (await failureOf((await trusting(btoa((await createAuthority('Other')).cert))).status())).code,
    ).to.equal('UNTRUSTED');
  });

  it('lists the names of a certificate that is for another host, every time', async () => {
    const end = await startFarEnd({ tls: await authority.issueServer(['api.internal']) });
    const { status } = await connectTo(configFor(end.origin));
    for (const error of [await failureOf(status()), await failureOf(status())]) {
      expect(explain(error)).to.match(/is for api.internal, not for 127.0.0.1.*--tls-server-name/);
    }
  });

  for (const [problem, years] of [
    ['has expired', -2],
    ['is not valid yet', 2],
  ] as const) {
    it(`says that a certificate ${problem}`, async () => {
      const { now } = Date;
      Date.now = () => now() + years * 365 * 24 * 3_600_000;
      const tls = await authority.issueServer(['127.0.0.1']).finally(() => (Date.now = now));
      const { status } = await connectTo(configFor((await startFarEnd({ tls })).origin));
      expect(explain(await failureOf(status())))
        .to.include(problem)
        .and.include("this machine's clock");
    });
  }

  it('warns when verification is off', async () => {
    const { log } = await connectTo(configFor('https://cluster.test'), { insecureSkipTlsVerify: true });
    expect(log.join()).to.include('not checked');
  });

  it('resumes the session on further connections', async () => {
    const end = await startFarEnd();
    const { status } = await connectTo(configFor(end.origin));
    await status();
    await Promise.all([status(), status(), status()]);
    expect(end.seen.filter(({ resumed }) => resumed)).to.have.length(2);
  });

  it('reaches an IPv6 server', async function () {
    const addresses = Object.values(networkInterfaces()).flat();
    const hasIpv6 = addresses.some((entry) => entry?.address === '::1');
    // Without IPv6 on loopback, its spelling of an IPv4 address still takes the same path through our code.
    const end = await startFarEnd({ host: hasIpv6 ? '::1' : '127.0.0.1' });
    const server = hasIpv6 ? end.origin : `https://[::ffff:127.0.0.1]:${end.port}`;
    const { status } = await connectTo(configFor(server), { tlsServerName: hasIpv6 ? undefined : '::1' });
    const answer = await status().catch((error) =>
      error.cause?.code === 'EAFNOSUPPORT' ? skip(this, 'this machine has no IPv6') : Promise.reject(error),
    );
    expect(answer).to.equal(200);
  });

  it('explains a closed port, a server without TLS and a lack of files', async () => {
    const failure = async (port: number) =>
      explain(await failureOf((await connectTo(configFor(`https://127.0.0.1:${port}`))).status()));
    expect(await failure(await sparePort())).to.match(
      /cannot reach the cluster at 127.0.0.1:\d+: connection refused/,
    );
    expect(await failure((await startFarEnd({ tls: false })).port)).to.include('does not speak TLS');
    const exhausted = Object.assign(new Error('connect EMFILE'), { code: 'EMFILE' });
    expect(explain(unreachable({ host: 'a', port: 1 }, { name: 'it', hint: '' }, exhausted))).to.match(
      /open files.*ulimit -n/,
    );
  });

  it('refuses a CA file without a certificate, and a bad --keepalive', async () => {
    const config = configFor('https://cluster.test');
    expect((await failureOf(connectTo(config, { extraCa: save('hello') }))).message).to.include(
      'holds no PEM certificate',
    );
    expect((await failureOf(connectTo(config, { keepalive: '30' }))).code).to.equal('INVALID_OPTION');
  });
});
