import { appendFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { type Browser, chromium, type Locator, type Page } from 'playwright-core';
import { listenOnLoopback } from '../../src/base/loopback.js';
import { type ProxyOptions, startOperator, startProxy } from '../../src/index.js';
import { openSandbox } from '../../src/sandbox/open.js';
import { addPod, addService } from '../features/network/support.js';
import { clientOf as clientOfSandbox } from '../sandbox/support.js';
import { closeAfterTest, tempFolder } from '../support/cleanup.js';
import { sparePort } from '../support/ports.js';
import { startCli } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { clientOf, configMap, configMaps, sandboxProxy, scripted } from '../support/proxied.js';
import { newNamespace, sharedSandbox } from '../support/sandbox.js';

const QUIET = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];
const MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script>';

const calls = (page: Page) => page.locator('#rows tr[aria-selected]');
const detail = (page: Page) => page.getByRole('region', { name: 'Selected call' });
const having = (locator: Locator, hasText: string | RegExp) => locator.filter({ hasText });

const focused = (page: Page) =>
  page.evaluate('document.activeElement.id || document.activeElement.textContent');
const heading = (page: Page) => detail(page).getByRole('heading').textContent();

/** Each row as `verb object status`. */
async function listed(page: Page): Promise<string[]> {
  const cells = await calls(page).locator('.verb, .object, .status').allTextContents();
  return (
    cells
      .join(' ')
      .match(/\S+ \S+ \S+/g)
      ?.map((row) => row.replace(/test-\w+\//, '')) ?? []
  );
}

describe('the live page in Chromium', () => {
  let browser: Browser;
  /** Script errors, refusals by the content policy, and requests to anywhere else. */
  let problems: string[];

  before(async function () {
    browser = await chromium.launch({ executablePath: needProgram(this, 'chromium'), args: QUIET });
  });
  after(() => browser?.close());

  async function open(url: string): Promise<Page> {
    problems = [];
    const page = closeAfterTest(await browser.newPage({ viewport: { width: 1400, height: 700 } }));
    page.on('pageerror', (error) => problems.push(error.message));
    page.on('console', (message) => problems.push(message.text()));
    page.on(
      'request',
      (request) => request.url().startsWith(new URL(url).origin) || problems.push(request.url()),
    );
    await page.goto(url);
    await page.getByText('Live', { exact: true }).waitFor();
    return page;
  }

  async function inspect(options: ProxyOptions = {}) {
    const namespace = await newNamespace('c-m-east', 'c-m-west');
    const { proxy, api } = await sandboxProxy({ inspect: true, ...options });
    return {
      proxy,
      api,
      namespace,
      collection: configMaps(namespace),
      page: await open(proxy.inspectorUrl!),
    };
  }

  it('sees a write arrive, filters, opens its diff, and shows markup as text', async () => {
    const { api, collection, page } = await inspect();
    await page.getByText('No calls yet').waitFor();
    await api.create(collection, configMap('page', { html: 'plain', file: 'a\nb\nc\nd\ne\n' }));
    await having(calls(page), 'new object').waitFor();
    await api.patch(`${collection}/page`, { data: { html: MARKUP, file: 'a\nb\nc\nD\u202e\ne\n' } });
    await api.get(`${collection}/${encodeURIComponent('<img src=x>')}`);
    await having(calls(page), '<img src=x>').waitFor();
    await having(calls(page), 'data.file, data.html').waitFor();

    await page.getByLabel('Text').fill('ONERROR');
    expect(await listed(page)).to.deep.equal(['patch page 200']);
    await calls(page).click();
    const lines = (type: string) => detail(page).locator(`.line.${type} > :last-child`).allTextContents();
    expect(await lines('removed')).to.deep.equal(['d', '"plain"']);
    expect(await lines('added')).to.deep.equal([String.raw`D\u202e`, `"${MARKUP}"`]);
    expect(await lines('same')).to.deep.equal(['data.file: ', 'a', 'b', 'c', 'e', '', 'data.html: ']);
    expect(await page.locator('body :is(img, script)').count()).to.equal(0);
    expect(await page.title()).to.equal('c-m-east · kdevproxy');

    await page.getByRole('button', { name: 'the previous write' }).click();
    await having(detail(page), 'A new object').waitFor();
    expect(await focused(page)).to.equal('detail');
    expect(problems).to.deep.equal([]);
  });

  it('marks a list that was served warm', async () => {
    const { api, collection, page } = await inspect({ cache: true });
    await api.create(collection, configMap('kept'));
    await api.get(collection);
    await api.get(collection);
    await calls(page).nth(2).waitFor();
    await having(calls(page), 'warm').click();
    await having(detail(page), 'served warm').waitFor();
  });

  it('filters by cluster, verb, resource, status and text', async () => {
    const { proxy, api, namespace, collection, page } = await inspect({ contexts: ['c-m-east', 'c-m-west'] });
    await api.create(collection, configMap('east'));
    await clientOf(proxy.kubeconfigPath, 1).create(collection, configMap('west'));
    await api.get(`${collection}/east`);
    await api.get(`/api/v1/namespaces/${namespace}/pods/none`);
    await calls(page).nth(3).waitFor();

    for (const [label, choice, expected] of [
      ['Cluster', 'c-m-west', ['create west 201']],
      ['Verb', 'get', ['get east 200', 'get none 404']],
      ['Verb', 'Writes', ['create east 201', 'create west 201']],
      ['Resource', 'pods', ['get none 404']],
      ['Status', 'Failed', ['get none 404']],
      ['Status', '200', ['get east 200']],
    ] as const) {
      await page.getByLabel(label, { exact: true }).selectOption(choice);
      expect(await listed(page), choice).to.deep.equal(expected);
      await page.getByRole('button', { name: 'Reset' }).click();
    }
    await page.getByLabel('Text').fill('configmaps -c-m-west');
    expect(await listed(page)).to.deep.equal(['create east 201', 'get east 200']);
    await page.getByLabel('Status', { exact: true }).selectOption('Failed');
    await page.getByText('No call matches').waitFor();
    expect(await page.locator('#count').textContent()).to.equal('0 of 4 calls');
  });

  it('shows the target, guards, watches, permissions, plots and warnings, and outlives the proxy', async () => {
    const { proxy, api, namespace, collection, page } = await inspect({
      dryRun: true,
      fault: 'status=409,verb=patch',
    });
    const header = await page.getByRole('banner').textContent();
    expect(header)
      .to.include((await sharedSandbox()).server('c-m-east'))
      .and.include('--dry-run');

    const watch = await api.open('GET', `${collection}?watch=true&labelSelector=app%3Dweb`);
    await having(page.locator('#watches'), `configmaps in ${namespace}, app=web`).waitFor();
    watch.on('error', () => {}).destroy();
    await having(page.locator('#watches'), 'None').waitFor();

    await api.create(collection, configMap('tried'));
    await having(calls(page), 'dry run').waitFor();
    await having(page.locator('#permissions li'), /configmaps.*create, watch/).waitFor();
    await page.getByRole('img', { name: /Calls\/s.*peak [1-9]/ }).waitFor();
    await page.getByRole('img', { name: /Latency.*mean \d/ }).waitFor();

    for (let count = 0; count < 10; count++) await api.patch(`${collection}/contested`, {});
    await having(page.getByRole('list', { name: 'Warnings' }), 'repeated conflicts')
      .getByRole('button', { name: 'Show its calls' })
      .click();
    expect(await listed(page)).to.deep.equal(Array(10).fill('patch contested 409'));

    await api.create(collection, configMap('last', { a: 'word' }));
    await proxy.close();
    await page.getByText('The proxy has stopped').waitFor();
    await having(page.getByRole('alert'), /no longer updated.*new address/).waitFor();
    await page.getByRole('button', { name: 'Reset' }).click();
    await page.getByLabel('Text').fill('last');
    await calls(page).click();
    await having(detail(page), 'data.a: "word"').waitFor();
    expect(problems).to.deep.equal([]);
  });

  it('works by keyboard, holds still while a call is open, and follows the colour scheme', async () => {
    const { proxy, send } = await scripted(undefined, { inspect: true });
    const read = async (from: number, to: number) => {
      for (let index = from; index <= to; index++) await send(`/api/v1/nodes/n${index}`);
      await page.getByText(new RegExp(`\\b${to} calls`)).waitFor();
    };
    const page = await open(proxy.inspectorUrl!);
    const press = async (...keys: string[]) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    const isInView = async (name: string) => {
      const { y } = (await page.getByRole('gridcell', { name, exact: true }).boundingBox())!;
      return y > 0 && y < 700;
    };
    await read(1, 50);
    await press('ArrowUp', 'k', 'ArrowUp', 'j');
    expect(await heading(page)).to.equal('get nodes n49');
    await read(51, 450);
    expect([await isInView('n49'), await isInView('n450')]).to.deep.equal([true, false]);
    await press('Escape');
    expect([await detail(page).isVisible(), await isInView('n450')]).to.deep.equal([false, true]);

    expect(await calls(page).count()).to.equal(400);
    await page.getByRole('button', { name: 'Show earlier calls' }).press('Enter');
    expect([await calls(page).count(), await focused(page)]).to.deep.equal([450, 'scroller']);
    await press('/', 'n', '7', 'Enter');
    expect(await heading(page)).to.equal('get nodes n79');
    await press('Home', 'Tab', 'Tab', 'Enter');
    expect(await detail(page).isVisible()).to.equal(false);

    const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
    expect(await background()).to.equal('rgb(255, 255, 255)');
    await page.emulateMedia({ colorScheme: 'dark' });
    expect(await background()).to.equal('rgb(17, 20, 25)');
    expect(problems).to.deep.equal([]);
  });

  it("shows one object's calls alone, and keeps filters and the open call through a reload", async () => {
    const { proxy, api, namespace, collection, page } = await inspect({
      contexts: ['c-m-east', 'c-m-west'],
      fault: 'status=409,verb=patch',
    });
    await api.patch(`${collection}/web-2`, {});
    await api.patch(`${configMaps('default')}/web`, {});
    await api.patch(`/api/v1/namespaces/${namespace}/services/web`, {});
    await clientOf(proxy.kubeconfigPath, 1).patch(`${collection}/web`, {});
    await api.get(`${collection}/web`, { 'user-agent': 'kubectl/v1 (linux)' });
    for (let count = 0; count < 10; count++) await api.patch(`${collection}/web`, {});
    await having(calls(page), 'web-2').click();
    await page.getByRole('button', { name: 'Show its calls' }).click();
    expect(await detail(page).isVisible()).to.equal(false);
    expect(await listed(page)).to.deep.equal(['get web 404', ...Array(10).fill('patch web 409')]);

    await page.getByLabel('Status', { exact: true }).selectOption('404');
    await page.getByLabel('Text').fill('kubectl');
    await calls(page).click();
    await page.reload();
    await having(detail(page), /get configmaps.*by kubectl\/v1/).waitFor();
    expect(await page.getByLabel('Text').inputValue()).to.equal('kubectl');
    expect(await page.getByLabel('Status', { exact: true }).inputValue()).to.equal('404');
    expect(await listed(page)).to.deep.equal(['get web 404']);
    expect(problems).to.deep.equal([]);
  });

  it('takes Enter in the filter while a call is open, and keeps the focus when one is closed', async () => {
    const { proxy, send } = await scripted(undefined, { inspect: true });
    const page = await open(proxy.inspectorUrl!);
    for (const name of ['a', 'b1', 'b2']) await send(`/api/v1/nodes/${name}`);
    await calls(page).nth(2).click();
    await page.getByLabel('Text').fill('nodes/b');
    await page.getByLabel('Text').press('Enter');
    const isInList = () => page.evaluate('document.activeElement.closest("#scroller") !== null');
    expect([await detail(page).getByRole('heading').textContent(), await isInList()]).to.deep.equal([
      'get nodes b2',
      true,
    ]);
    await page.getByRole('button', { name: 'Close' }).click();
    expect([await detail(page).isVisible(), await isInList()]).to.deep.equal([false, true]);
  });

  it('fits a phone, where a warning leaves room for the list and can be dismissed', async () => {
    const { kubeconfigPath: kubeconfig } = await sharedSandbox();
    const options = { kubeconfig, inspect: true, fault: 'status=409,verb=patch' };
    const { proxy } = closeAfterTest(await startOperator(['sleep', '600'], options));
    const [api, collection] = [clientOf(proxy.kubeconfigPath), configMaps('default')];
    const page = await open(proxy.inspectorUrl!);
    await page.setViewportSize({ width: 390, height: 700 });
    for (let count = 0; count < 10; count++) await api.patch(`${collection}/contested`, {});
    await page.getByRole('button', { name: 'Dismiss' }).waitFor();
    await calls(page).nth(9).waitFor();
    for (const cell of ['.object', '.status']) {
      const { x, y, width, height } = (await calls(page).last().locator(cell).boundingBox())!;
      expect(
        [x >= 0 && x + width <= 390, y + height <= 700, width > (cell === '.object' ? 120 : 40)],
        cell,
      ).to.deep.equal([true, true, true]);
    }
    expect((await page.locator('#scroller').boundingBox())!.height).to.be.above(200);
    await page.getByRole('button', { name: 'Dismiss' }).click();
    await page.reload();
    await calls(page).nth(9).waitFor();
    expect(await page.locator('#warnings li').count()).to.equal(0);
  });

  it('reaches every call by key while one is open and many more arrive', async () => {
    const { proxy, send } = await scripted(undefined, { inspect: true });
    const page = await open(proxy.inspectorUrl!);
    await send('/api/v1/nodes/n1');
    await calls(page).click();
    for (let index = 2; index <= 901; index++) await send(`/api/v1/nodes/n${index}`);
    await page.getByText('901 calls').waitFor();
    for (const [key, name] of [
      ['End', 'n901'],
      ['ArrowUp', 'n900'],
      ['Home', 'n1'],
      ['PageDown', 'n21'],
    ] as const) {
      await page.keyboard.press(key);
      expect(await heading(page), key).to.equal(`get nodes ${name}`);
      expect(await focused(page)).to.include(name);
    }
  });

  it('keeps the focus when a warning arrives, and leaves the filter on Esc', async () => {
    const { proxy, send } = await scripted((_, response) => response.writeHead(409).end(), { inspect: true });
    const page = await open(proxy.inspectorUrl!);
    const dismiss = page.getByRole('button', { name: 'Dismiss' });
    for (let count = 0; count < 10; count++) await send('/api/v1/nodes/a', { method: 'PUT' });
    await dismiss.focus();
    for (let count = 0; count < 10; count++) await send('/api/v1/nodes/b', { method: 'PUT' });
    await dismiss.nth(1).waitFor();
    await page.keyboard.press('Enter');
    expect(await page.locator('#warnings li').allTextContents())
      .to.have.length(1)
      .and.match(/nodes b/);
    expect(await focused(page)).to.equal('scroller');

    await calls(page).first().click();
    await page.getByLabel('Text').fill('nodes/b');
    await page.keyboard.press('Escape');
    expect([
      await page.getByLabel('Text').inputValue(),
      await focused(page),
      await detail(page).isVisible(),
    ]).to.deep.equal(['', 'scroller', false]);
  });

  it('finds the words that rows show, and takes a saved URL in the same tab', async () => {
    const { proxy, send } = await scripted(undefined, { inspect: true });
    const page = await open(proxy.inspectorUrl!);
    await send('/apis/apps/v1/namespaces/a/deployments/web/scale');
    await send('/api/v1/nodes/tried?dryRun=All', { method: 'DELETE' });
    await calls(page).nth(1).waitFor();
    await page.getByLabel('Text').fill('deployments/scale');
    expect(await listed(page)).to.deep.equal(['get a/web 200']);
    await page.getByLabel('Text').fill('dry run');
    await page.getByLabel('Verb', { exact: true }).selectOption('Writes');
    await calls(page).click();
    const saved = await page.evaluate<string>('location.href');
    await page.getByRole('button', { name: 'Reset' }).click();
    await calls(page).first().click();

    await page.goto(saved);
    await having(detail(page), 'delete nodes tried').waitFor();
    expect([await listed(page), await page.getByLabel('Verb', { exact: true }).inputValue()]).to.deep.equal([
      ['delete tried 200'],
      'Writes',
    ]);
  });

  it("shows each row's cluster and dry run, and the open call, in a window of any width", async () => {
    const { api, collection, page } = await inspect({
      contexts: ['c-m-east', 'c-m-west'],
      fault: 'status=409,verb=patch',
    });
    const name = 'long'.repeat(60);
    await api.create(collection, configMap(name, { file: 'line\n'.repeat(120) }));
    for (let count = 0; count < 10; count++) await api.patch(`${collection}/${name}`, {});
    await api.delete(`${collection}/${name}?dryRun=All`);
    await page.getByRole('button', { name: 'Show its calls' }).click();
    const row = having(calls(page), 'dry run');
    // Nothing clips or covers its middle and its right end.
    const isSeen = (locator: Locator) =>
      locator.evaluate((node) => {
        const { x, y, width, height } = node.getBoundingClientRect();
        const covers = [0.5, 0.9].map((share) =>
          node.ownerDocument.elementFromPoint(x + width * share, y + height / 2),
        );
        return width > 40 && covers.every((each) => node.contains(each));
      });
    for (const width of [1920, 1400, 1280, 1100, 950, 700, 390]) {
      await page.setViewportSize({ width, height: 800 });
      await calls(page).first().click();
      await detail(page).locator('.line').last().scrollIntoViewIfNeeded();
      await row.click();
      for (const part of [
        row.locator('.cluster'),
        row.locator('.tag'),
        detail(page).getByRole('button', { name: 'Close' }),
      ])
        expect(await isSeen(part), `${String(part)} at ${width}`).to.equal(true);
      expect((await row.locator('.outcome').boundingBox())!.width, `Change at ${width}`).to.be.above(140);
      expect(await page.evaluate('document.documentElement.scrollWidth')).to.equal(width);
    }
  });

  it('feeds more tabs than a browser has connections for, to the end', async () => {
    const { proxy, send } = await scripted(undefined, { inspect: true });
    const context = closeAfterTest(await browser.newContext());
    await send('/api/v1/nodes/a');
    for (let count = 0; count < 8; count++) {
      const tab = await context.newPage();
      await tab.goto(proxy.inspectorUrl!);
      await calls(tab).waitFor();
    }
    await send('/api/v1/nodes/b');
    const last = context.pages().at(-1)!;
    await calls(last).nth(1).waitFor();
    expect([await listed(last), await last.locator('#connection').textContent()]).to.deep.equal([
      ['get a 200', 'get b 200'],
      'Live',
    ]);
    await proxy.close();
    for (const tab of context.pages()) await tab.getByText(/The proxy has stopped|Disconnected/).waitFor();
  });

  it('shows each connection with its Pod and its bytes, open, closed or refused', async function () {
    this.timeout(180_000);
    needProgram(this, 'kube-controller-manager');
    const echo = closeAfterTest(
      createServer((socket) =>
        socket
          .on('error', () => {})
          .pipe(socket)
          .write('hi '),
      ),
    );
    const sandbox = closeAfterTest(
      await openSandbox({ pods: [{ ports: { 8080: await listenOnLoopback(echo) } }] }),
    );
    await addPod(clientOfSandbox(sandbox), 'web');
    await addService(clientOfSandbox(sandbox), 'web', 'web', 1);
    const [web, absent] = [await sparePort(), await sparePort()];
    const forward = [`${web}:default/web:80`, `${absent}:default/absent:80`];
    const proxy = closeAfterTest(
      await startProxy({ kubeconfig: sandbox.kubeconfigPath, inspect: true, forward }),
    );
    const page = await open(proxy.inspectorUrl!);
    expect(await page.locator('#connections').isVisible()).to.equal(false);

    const rows = page.locator('#connections li');
    const socket = connect(web, '127.0.0.1');
    socket.write('there');
    await having(rows, /^out default\/web:80to Pod default\/web:8080.*, open5 B sent, 8 B back$/).waitFor();
    expect(await text(socket.end('x'.repeat(2000)))).to.have.length(2008);
    await having(rows, /, [\d.]+ m?s2.0 kB sent, 2.0 kB back$/).waitFor();
    connect(absent, '127.0.0.1').on('error', () => {});
    await having(rows, /^out default\/absent:80there is no such Service.*, refused$/).waitFor();
    expect(await page.locator('#connections summary').textContent()).to.equal('Connections 2');
    expect(problems).to.deep.equal([]);
  });

  it('says so while the proxy is suspended', async () => {
    const { kubeconfigPath } = await sharedSandbox();
    const cli = startCli(['serve', '--kubeconfig', kubeconfigPath, '--inspect', '--port', '0']);
    const page = await open((await cli.waitFor(/live page: (\S+)\n/))[1]!);
    cli.child.kill('SIGSTOP');
    await page
      .getByText('Not answering')
      .waitFor()
      .finally(() => cli.child.kill('SIGCONT'));
    await page.getByText('Live', { exact: true }).waitFor();
  });

  it('marks builds and restarts between the calls of `run`', async () => {
    const script = 'fetch(`${process.env.KDEVPROXY_URL}/healthz`); setInterval(() => {}, 1e6);\n';
    const cwd = tempFolder({ 'operator.js': script });
    const { kubeconfigPath } = await sharedSandbox();
    const cli = startCli(
      ['run', '--kubeconfig', kubeconfigPath, '--inspect', '--no-secure', '--build', 'true', 'operator.js'],
      { cwd },
    );
    const page = await open((await cli.waitFor(/live page: (\S+)\n/))[1]!);
    await calls(page).waitFor();
    appendFileSync(join(cwd, 'operator.js'), '// changed\n');
    await calls(page).nth(1).waitFor();
    expect(await page.locator('#rows :is(.mark > :last-child, .object)').allTextContents()).to.deep.equal([
      'build: true',
      'start',
      '/healthz',
      'build: true',
      'restart: operator.js',
      '/healthz',
    ]);
  });
});
