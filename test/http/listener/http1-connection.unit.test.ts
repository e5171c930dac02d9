import { once } from 'node:events';
import type { Socket } from 'node:net';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { http1Server } from '../../../src/http/listener/http1.js';
import { readBody } from '../../../src/kube/body.js';
import { type ApiRequest, type ApiResponse, type Body, DroppedCall } from '../../../src/kube/handler.js';
import { eventually, listenForTest } from '../../support/far-end.js';
import { plainClient } from '../../support/proxied.js';
import { FLOOD_BYTES, writeUntilStalled } from '../../support/stalling.js';

const CLOSE = 'Connection: close\r\n';
const CHUNKED = 'Transfer-Encoding: chunked\r\n';
const head = (start: string, lines = '', version = '1.1') => `${start} HTTP/${version}\r\n${lines}\r\n`;
const ok = (body: Body | string, ...headers: string[]) => ({
  status: 200,
  headers,
  body: typeof body === 'string' ? Buffer.from(body) : body,
});
const streamOf = (content: string) => Readable.from([Buffer.from(content)], { objectMode: false });
const echo = async ({ target, body }: ApiRequest) => ok(target + String(await readBody(body)));
const statusesIn = (answers: string) => answers.match(/(?<=HTTP\/1.1 )\d+/g)?.map(Number);
const bodiesIn = (answers: string) => answers.split(/HTTP\/1.1 [^]*?\r\n\r\n/).slice(1);

async function serving(answer: (request: ApiRequest) => ApiResponse | Promise<ApiResponse> = echo) {
  const seen: ApiRequest[] = [];
  const sockets: Socket[] = [];
  const handler = async (request: ApiRequest) => {
    if (request.target === '/other') return ok('');
    seen.push(request);
    return answer(request);
  };
  const server = http1Server({ handler, admission: () => undefined });
  server.on('connection', (socket) => sockets.push(socket));
  return { seen, sockets, ...plainClient(`http://127.0.0.1:${await listenForTest(server)}`) };
}

describe("a caller's HTTP/1.1 connection", () => {
  it('answers pipelined calls in their order, and takes none after the last', async () => {
    const first = new PassThrough();
    const { raw, seen } = await serving((call) => (call.target === '/a' ? ok(first) : echo(call)));
    const calls = [head('GET /a'), `${head('PUT /b', 'Content-Length: 1\r\n')}!\r\n`, head('GET /c', CLOSE)];
    const caller = raw(calls.join('') + head('GET /d'));
    await eventually(() => seen.length === 3);
    first.end('late');
    expect(bodiesIn(await text(caller))).to.deep.equal(['4\r\nlate\r\n0\r\n\r\n', '/b!', '/c']);
    expect(seen).to.have.length(3);
  });

  it('gives no later answer in the place of one that was cut or dropped', async () => {
    const { raw, seen } = await serving((call) => {
      if (call.target === '/cut') return ok(new PassThrough().destroy());
      if (call.target !== '/dropped') return echo(call);
      throw new DroppedCall();
    });
    expect(bodiesIn(await text(raw(head('GET /cut') + head('GET /b'))))).to.deep.equal(['']);
    expect(await text(raw(head('GET /dropped') + head('GET /b')))).to.equal('');
    expect(seen).to.have.length(4);
  });

  it('sends no body where there can be none', async () => {
    const { raw } = await serving(({ target }) => ({
      ...ok(streamOf('x')),
      status: Number(target.slice(1)),
    }));
    const answers = await text(raw(head('HEAD /200') + head('GET /204') + head('GET /304', CLOSE)));
    expect([statusesIn(answers), bodiesIn(answers).join('')]).to.deep.equal([[200, 204, 304], '']);
  });

  it('stays open for HTTP/1.0 only if it is asked to, and the length is known', async () => {
    const { raw } = await serving((call) => (call.target === '/stream' ? ok(streamOf('x')) : echo(call)));
    const kept = (target: string) => head(`GET ${target}`, 'Connection: Keep-Alive\r\n', '1.0');
    expect(bodiesIn(await text(raw(head('GET /a', '', '1.0') + kept('/b'))))).to.deep.equal(['/a']);
    expect(bodiesIn(await text(raw(kept('/a') + kept('/stream') + kept('/b'))))).to.deep.equal(['/a', 'x']);
  });

  it('tells a caller who waits for it to send the body', async () => {
    const { start } = await serving();
    const call = start('/a', { method: 'PUT', headers: { expect: '100-continue' } });
    await once(call, 'continue');
    const [answer] = await once(call.end('!'), 'response');
    expect(await text(answer)).to.equal('/a!');
    expect(Date.parse(answer.headers.date)).to.be.above(0);
  });

  it('tells it so after the answer before, if that is still under way', async () => {
    const first = new PassThrough();
    const { raw, seen } = await serving((call) => (call.target === '/a' ? ok(first) : echo(call)));
    const caller = raw(
      head('GET /a') + head('PUT /b', `Expect: 100-continue\r\nContent-Length: 1\r\n${CLOSE}`),
    );
    await eventually(() => seen.length === 2);
    first.end('late');
    let answers = '';
    for await (const chunk of caller) {
      answers += chunk;
      if (answers.endsWith('100 Continue\r\n\r\n')) caller.write('!');
    }
    expect(bodiesIn(answers)).to.deep.equal(['4\r\nlate\r\n0\r\n\r\n', '', '/b!']);
  });

  it('sees a caller leave whose upgrade was answered with a plain stream', async () => {
    const { raw, seen } = await serving(() => ok(new PassThrough()));
    const caller = raw(`${head('GET /a', 'Connection: Upgrade\r\nUpgrade: websocket\r\n')}early`);
    await once(caller, 'data');
    caller.end();
    await eventually(() => seen[0]!.signal.aborted);
  });

  for (const [fault, bytes] of [
    ['the start of TLS', '\x16\x03\x01\x02\x00\x01'],
    ['the start of HTTP/2', 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'],
    ['lines that end without CR', 'GET / HTTP/1.1\nHost: localhost\n\n'],
    ['a method in lower case', head('delete /a')],
    ['an unknown method', head('REMOVE /a')],
    ['a space before the colon', head('POST /a', 'Content-Length : 1\r\n')],
    ['a folded header', head('GET /a', 'X: y\r\n z\r\n')],
    ['a signed length', head('POST /a', 'Content-Length: +1\r\n')],
    ['a coding that we would drop', head('POST /a', 'Transfer-Encoding: gzip, chunked\r\n')],
    ['a chunk with no size', `${head('POST /a', CHUNKED)}zz\r\n`],
    ['chunks that end without CR', `${head('POST /a', CHUNKED)}2\nhi\n0\n\n`],
  ]) {
    it(`refuses ${fault}, after it has answered the call before`, async () => {
      const { raw, seen } = await serving();
      expect(statusesIn(await text(raw(head('GET /good') + bytes)))).to.deep.equal([200, 400]);
      expect(seen).to.have.length(1);
    });
  }

  for (const [how, stop, statuses] of [
    ['goes wrong', (caller: Socket) => caller.write('zz\r\n'), [400]],
    ['breaks off', (caller: Socket) => caller.end(), undefined],
  ] as const) {
    it(`does not pass off an upload that ${how} as whole`, async () => {
      const { raw, seen } = await serving();
      const caller = raw(`${head('POST /a', CHUNKED)}2\r\nhi\r\n`);
      await eventually(() => seen.length === 1);
      stop(caller);
      expect(statusesIn(await text(caller))).to.deep.equal(statuses);
      expect(seen[0]!.body).to.include({ destroyed: true, readableEnded: false });
      expect(seen[0]!.signal.aborted).to.equal(true);
    });
  }

  it('lets no header of an answer become two', async () => {
    const { send } = await serving(() => ok('', 'Warning', 'a\r\nInjected: b'));
    const { status, headers } = await send('/');
    expect([status, headers.injected]).to.deep.equal([502, undefined]);
  });

  it('keeps nothing of the streams that it has sent', async () => {
    const { raw, sockets } = await serving(() => ok(streamOf('x')));
    const caller = raw('');
    const listeners: number[] = [];
    for (let calls = 1, answers = ''; calls <= 3; calls++) {
      caller.write(head('GET /'));
      while (answers.split('0\r\n\r\n').length <= calls) answers += (await once(caller, 'data'))[0];
      listeners.push(sockets[0]!.listenerCount('close') + sockets[0]!.listenerCount('drain'));
    }
    expect(new Set(listeners).size).to.equal(1);
  });

  for (const [what, answer] of [
    ['are slow to come', () => new Promise<ApiResponse>(() => {})],
    ['are not read', () => ok('x'.repeat(100_000))],
  ] as const) {
    it(`stops taking pipelined calls whose answers ${what}`, async () => {
      const { raw, send } = await serving(answer);
      const caller = raw('');
      // Few fit into one read, so that the limit on waiting calls is not what stops the second case.
      const calls = Buffer.from(head('GET /a', `X: ${'x'.repeat(32_744)}\r\n`).repeat(32));
      const written = await writeUntilStalled(caller, () => send('/other'), calls);
      expect(written).to.be.below(FLOOD_BYTES / 2);
    });
  }
});
