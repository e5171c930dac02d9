import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { dirname, join, relative } from 'node:path';
import { pipeline } from 'node:stream';
import { expect } from 'chai';
import { create } from 'tar';
import { explain } from '../../src/base/errors.js';
import { startWatchdog } from '../../src/base/processes/watchdog.js';
import { findBinaries } from '../../src/sandbox/binaries/binaries.js';
import {
  type Archive,
  envtestArchive,
  parseRelease,
  releasesOnOffer,
} from '../../src/sandbox/binaries/releases.js';
import { findServerProgram } from '../../src/sandbox/binaries/server-programs.js';
import { bearsWatchList } from '../../src/sandbox/etcd.js';
import { afterTest, closeAfterTest, tempFolder } from '../support/cleanup.js';
import { setEnv } from '../support/far-end.js';
import { keptLog } from '../support/log.js';

const CACHED = 'kdevproxy/kubernetes-1.34';

const programs = (origin: string, folder = '.') => ({
  [`${folder}/etcd`]: `#!${origin}`,
  [`${folder}/kube-apiserver`]: `#!${origin}`,
});

/** A machine that has only what `env` gives it. It never sees the real archive's address. */
function machine(env: NodeJS.ProcessEnv = {}, signal?: AbortSignal) {
  const cacheHome = env.XDG_CACHE_HOME ?? tempFolder();
  const { lines, logger } = keptLog();
  const search = {
    env: { XDG_CACHE_HOME: cacheHome, PATH: '/nonexistent', ...env },
    logger,
    signal,
    watchdog: closeAfterTest(startWatchdog()),
  };
  const find = (archive?: Archive) => findBinaries(search, undefined, () => archive);
  return {
    search,
    lines,
    find,
    cached: () => readdirSync(join(cacheHome, 'kdevproxy'), { recursive: true, encoding: 'utf8' }).toSorted(),
    failure: (archive?: Archive) => find(archive).then(() => expect.fail('it found them'), explain),
    /** Where the programs that it found came from. */
    origin: async (archive?: Archive) => {
      const [etcd, apiServer] = Object.values(await find(archive)).map((path) => readFileSync(path, 'utf8'));
      expect(etcd).to.equal(apiServer);
      return etcd!.slice(2);
    },
  };
}

const WHOLE_CACHE = ['kubernetes-1.34', 'kubernetes-1.34/etcd', 'kubernetes-1.34/kube-apiserver'];

function tarball(files: Record<string, string | Buffer>): Buffer {
  return create({ gzip: true, sync: true, cwd: tempFolder(files) }, ['controller-tools']).read() as Buffer;
}

async function serve(bytes: Buffer, listener: RequestListener = (_, response) => response.end(bytes)) {
  const server = createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/envtest.tar.gz`;
  return { url, sha512: createHash('sha512').update(bytes).digest('hex') };
}

const withMicromamba = (script: string) => ({ PATH: tempFolder({ micromamba: `#!/bin/sh\n${script}` }) });

describe("the sandbox's programs", () => {
  let release: Buffer;
  before(() => {
    const padding = { 'controller-tools/envtest/kubectl': randomBytes(2 ** 21) };
    release = tarball({ ...programs('archive', 'controller-tools/envtest'), ...padding });
  });

  it('come from KUBEBUILDER_ASSETS, then the cache, then PATH', async () => {
    const onPath = { PATH: `/nonexistent:${tempFolder(programs('path'))}` };
    const cached = { ...onPath, XDG_CACHE_HOME: tempFolder(programs('cache', CACHED)) };
    const assets = tempFolder(programs('assets'));
    expect(await machine({ ...cached, KUBEBUILDER_ASSETS: assets }).origin()).to.equal('assets');
    expect(await machine(cached).origin()).to.equal('cache');
    expect(await machine(onPath).origin()).to.equal('path');
    const home = { XDG_CACHE_HOME: '', HOME: tempFolder(programs('home', `.cache/${CACHED}`)) };
    expect(await machine(home).origin()).to.equal('home');
    const found = await machine({ KUBEBUILDER_ASSETS: relative('.', assets) }).find();
    expect(found.etcd).to.equal(join(assets, 'etcd'));
  });

  it('warns of a KUBEBUILDER_ASSETS that lacks one, and goes on', async () => {
    const assets = tempFolder({ etcd: '#!assets', 'kube-apiserver': 'not executable' });
    const { origin, lines } = machine({ KUBEBUILDER_ASSETS: assets, PATH: tempFolder(programs('path')) });
    expect(await origin()).to.equal('path');
    expect(lines.join()).to.include(`ignoring KUBEBUILDER_ASSETS: ${assets}`);
  });

  it('asks micromamba for conda-forge alone, before the archive, and keeps just what it needs', async () => {
    const environment = tempFolder({ ...programs('conda', 'bin'), 'bin/kubelet': '#!conda' });
    const notes = tempFolder();
    const { origin, cached } = machine(
      withMicromamba(`echo "$*" > ${notes}/args; /bin/cp -R ${environment} "$5"`),
    );
    expect(await origin(await serve(release))).to.equal('conda');
    expect(readFileSync(`${notes}/args`, 'utf8')).to.include('-c conda-forge --override-channels');
    expect(cached()).to.deep.equal(WHOLE_CACHE);
  });

  it('downloads the archive through a redirect, with progress, and only once', async () => {
    const asked: string[] = [];
    const archive = await serve(release, ({ url }, response) => {
      asked.push(url!);
      if (url === '/moved') response.end(release);
      else response.writeHead(302, { location: '/moved' }).end();
    });
    const { origin, lines, cached } = machine(withMicromamba('exit 1'));
    expect([await origin(archive), await origin(archive)]).to.deep.equal(['archive', 'archive']);
    expect(asked).to.deep.equal(['/envtest.tar.gz', '/moved']);
    expect(lines.filter((line) => line.startsWith('downloaded')).length).to.be.within(2, 11);
    expect(lines.at(-1)).to.equal('downloaded 2.0 of 2.0 MiB (100%)');
    expect(cached()).to.deep.equal(WHOLE_CACHE);
  });

  it('lets several first starts fill the cache at once', async () => {
    const waiting: (() => void)[] = [];
    const archive = await serve(release, (_, response) => {
      if (waiting.push(() => response.end(release)) === 4) for (const answer of waiting) answer();
    });
    const { origin, cached } = machine();
    expect(await Promise.all([1, 2, 3, 4].map(() => origin(archive)))).to.deep.equal(
      Array(4).fill('archive'),
    );
    expect(cached()).to.deep.equal(WHOLE_CACHE);
  });

  it('replaces a cache that lost a program', async () => {
    const { origin, cached } = machine({ XDG_CACHE_HOME: tempFolder({ [`${CACHED}/etcd`]: '#!old' }) });
    expect(await origin(await serve(release))).to.equal('archive');
    expect(cached()).to.deep.equal(WHOLE_CACHE);
  });

  const brokenServers: Record<string, RequestListener> = {
    'does not have the published SHA-512': (_, response) =>
      response.end(tarball(programs('tampered', 'controller-tools/envtest'))),
    'answered with status 404': (_, response) => response.writeHead(404).end('no'),
    'cannot download': (_, response) =>
      response.writeHead(200, { 'content-length': 100 }).write('part', () => response.destroy()),
  };
  for (const [reason, listener] of Object.entries(brokenServers)) {
    it(`caches nothing and says "${reason}"`, async () => {
      const { failure, cached } = machine();
      expect(await failure(await serve(release, listener))).to.include(reason);
      expect(cached()).to.deep.equal([]);
    });
  }

  it('stops a download or micromamba when aborted, and leaves nothing', async () => {
    for (const env of [{}, withMicromamba(`exec ${process.execPath} -e "fetch('$URL')"`)]) {
      const abort = new AbortController();
      let requests = 0;
      const archive = await serve(release, (_, response) => {
        requests++;
        response.write('part', () => abort.abort());
      });
      const { failure, cached } = machine({ ...env, URL: archive.url }, abort.signal);
      expect(await failure(archive)).to.include('aborted');
      expect(requests).to.equal(1);
      expect(cached()).to.deep.equal([]);
    }
  });

  it('says why each source failed, and what to install', async () => {
    const message = await machine(withMicromamba('echo nothing provides etcd >&2; exit 1')).failure();
    expect(message).to.match(/conda-forge: micromamba .* exited with status 1: nothing provides etcd/);
    expect(message).to.include('The envtest archive: there is none for');
    expect(message).to.include('Install both on PATH').and.include('KUBEBUILDER_ASSETS');
  });

  it('names a cache that cannot be written', async () => {
    const blocked = machine({ XDG_CACHE_HOME: tempFolder({ kdevproxy: 'a file' }) });
    expect(await blocked.failure(await serve(release))).to.match(/cannot write to .*XDG_CACHE_HOME/);
  });

  it('downloads through the proxy that a cluster would get', async () => {
    const archive = await serve(release);
    const asked: string[] = [];
    const proxy = createServer().on('connect', ({ url }, socket) => {
      asked.push(url!);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(socket, connect(Number(new URL(archive.url).port), '127.0.0.1'), socket, () => {});
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    afterTest(() => proxy.close());
    // Go takes an address without a scheme, and sends all but loopback through it.
    setEnv({ HTTP_PROXY: `127.0.0.1:${(proxy.address() as AddressInfo).port}`, NO_PROXY: 'other.test' });
    expect(await machine().origin({ ...archive, url: 'http://releases.test/envtest.tar.gz' })).to.equal(
      'archive',
    );
    expect(await machine().origin(archive)).to.equal('archive');
    expect(asked).to.deep.equal(['releases.test:80']);
  });

  it('knows the official archives', () => {
    expect(envtestArchive('1.34', 'linux-amd64')?.url).to.match(/\/envtest-v1\.34\.1-linux-amd64\.tar\.gz$/);
    expect(envtestArchive('1.33.0', 'darwin-arm64')?.url).to.match(/-v1\.33\.0-darwin-arm64\.tar\.gz$/);
    expect(envtestArchive('1.34', 'freebsd-amd64')).to.equal(undefined);
    expect(envtestArchive('1.3', 'linux-amd64')).to.equal(undefined);
  });

  const saying = (version: string) => `#!/bin/sh\necho Kubernetes v${version}`;
  const ofVersion = (version: string, folder = '.') => ({
    [`${folder}/etcd`]: '#!/bin/sh',
    [`${folder}/kube-apiserver`]: saying(version),
  });
  const noDownload = () => undefined;

  describe('of a chosen version', () => {
    it('reads a minor or a full version, with or without v', () => {
      const read = ['1.30', 'v1.33', ' V1.33.4 '].map(parseRelease);
      expect(read).to.deep.equal(['1.30', '1.33', '1.33.4']);
      for (const text of ['latest', '1', '1.33.x', '../1.33'])
        expect(() => parseRelease(text)).to.throw('not on offer');
    });

    it('passes over programs of another version, and installs into a cache of its own', async () => {
      const [assets, notes] = [tempFolder(ofVersion('1.34.1')), tempFolder()];
      const environment = tempFolder({ ...ofVersion('1.33.4', 'bin'), 'bin/kube-controller-manager': '#!' });
      const micromamba = withMicromamba(`echo "$*" >> ${notes}/args; /bin/cp -R ${environment} "$5"`);
      const { search, cached } = machine({ ...micromamba, KUBEBUILDER_ASSETS: assets });
      const folderFor = async (wanted: string) =>
        dirname((await findBinaries(search, wanted, noDownload)).apiServer);
      expect(await folderFor('1.34')).to.equal(assets);
      expect(await folderFor('1.33')).to.match(/kubernetes-1\.33$/);
      expect(await folderFor('1.33.4')).to.match(/kubernetes-1\.33$/);
      expect(readFileSync(`${notes}/args`, 'utf8')).to.match(/^.* kubernetes-server=1\.33\.4 etcd\n$/);
      expect(cached()).to.include('kubernetes-1.33/kube-controller-manager');
    });

    it("prefers the archive for a release that is not known to run on conda-forge's etcd", async () => {
      const environment = tempFolder(programs('conda', 'bin'));
      const { search } = machine(withMicromamba(`/bin/cp -R ${environment} "$5"`));
      const archive = await serve(release);
      const { etcd } = await findBinaries(search, '1.35', () => archive);
      expect(readFileSync(etcd, 'utf8')).to.equal('#!archive');
    });

    it('lists those on offer for an unknown one, unless the machine has it', async () => {
      const { search } = machine({ PATH: tempFolder(ofVersion('1.99.2')) });
      await findBinaries(search, '1.99', noDownload);
      for (const wanted of ['1.9', '1.33.99', '1.33.4']) {
        const error = await findBinaries(search, wanted, noDownload).catch((caught) => caught);
        expect(error.code).to.equal('INVALID_OPTION');
        expect(error.hint).to.include('1.32, 1.33, 1.34').and.include('1.32.0, 1.33.0, 1.34.1');
        expect(error.hint.includes('install micromamba')).to.equal(wanted === '1.33.4');
      }
    });

    it("offers conda-forge's releases only with micromamba, and never on an Intel Mac", () => {
      for (const [hasMicromamba, system, expected] of [
        [true, 'linux-amd64', ['1.33.0', '1.33.2', '1.33.4']],
        [false, 'linux-amd64', ['1.33.0']],
        [true, 'darwin-amd64', ['1.33.0']],
        [false, 'freebsd-amd64', []],
      ] as const) {
        expect(releasesOnOffer(hasMicromamba, system).filter((each) => each.startsWith('1.33.'))).to.eql(
          expected,
        );
      }
    });

    it('has WatchList only where both programs bear it', () => {
      for (const [etcd, kubernetes, expected] of [
        ['3.4.16', '1.34.3', false],
        ['3.4.31', '1.34.3', true],
        ['3.5.9', '1.34.3', false],
        ['3.5.13', '1.31.0', true],
        ['3.6.4', '1.30.3', false],
        [undefined, '1.34.3', false],
      ] as const) {
        expect(bearsWatchList(etcd, kubernetes), `${etcd} and ${kubernetes}`).to.equal(expected);
      }
    });
  });

  describe('the controller manager', () => {
    const NAME = 'kube-controller-manager';
    const apiServerWith = (files = {}) =>
      join(tempFolder({ ...ofVersion('1.33.0'), ...files }), 'kube-apiserver');

    async function published(program: string, signed = program) {
      const sum = createHash('sha256').update(signed).digest('hex');
      const { url } = await serve(release, (request, response) =>
        response.end(request.url!.endsWith('.sha256') ? sum : program),
      );
      return (version: string) => new URL(`/v${version}/${NAME}`, url).href;
    }

    it('comes from beside the API server, or from PATH if its minor version fits', async () => {
      const beside = apiServerWith({ [NAME]: '#!' });
      const fitting = tempFolder({ [NAME]: saying('1.33.4') });
      const { search } = machine({ PATH: fitting });
      expect(dirname(await findServerProgram(NAME, search, beside, noDownload))).to.equal(dirname(beside));
      expect(dirname(await findServerProgram(NAME, search, apiServerWith(), noDownload))).to.equal(fitting);
    });

    it("is downloaded once where envtest's archive lacks it", async () => {
      const { search, cached } = machine({ PATH: tempFolder({ [NAME]: saying('1.34.3') }) });
      const path = await findServerProgram(NAME, search, apiServerWith(), await published(saying('1.33.0')));
      expect(execFileSync(path, { encoding: 'utf8' })).to.include('1.33.0');
      expect(await findServerProgram(NAME, search, apiServerWith(), noDownload)).to.equal(path);
      expect(cached()).to.deep.equal(['kubernetes-1.33', `kubernetes-1.33/${NAME}`]);
    });

    it('is a missing program, with the next step, if no source has it', async () => {
      const { search, cached } = machine();
      const tampered = await published('#!tampered', '#!real');
      const error = await findServerProgram(NAME, search, apiServerWith(), tampered).catch(
        (caught) => caught,
      );
      expect(error.code).to.equal('COMMAND_NOT_FOUND');
      expect(explain(error)).to.match(
        /needs kube-controller-manager 1\.33.*published SHA-256.*Install micromamba/,
      );
      expect(cached()).to.deep.equal([]);
    });
  });
});
