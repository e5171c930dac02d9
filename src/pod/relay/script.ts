// The relay of `kdevproxy --intercept`. What a laptop does not take goes to the deployed Pods. On a port of webhooks
// it ends TLS and keeps each call until it is answered, since the API server never sends one again. On any other
// port it moves bytes. This text is a Pod's argument, so it may import only Node's own modules.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type IncomingMessage, request, type ServerResponse } from 'node:http';
import { type ClientHttp2Session, connect as connectHttp2 } from 'node:http2';
import { createServer as createHttpsServer } from 'node:https';
import { connect, createServer, Socket } from 'node:net';
import { createInterface } from 'node:readline';
import type { Duplex, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectTls, TLSSocket } from 'node:tls';
import type { Answer, Call, Message, RelaySettings } from './contract.js';

const TICK_MS = 100;
/** A laptop that is silent for this long gets no calls, and after the second its connections are cut. */
const [AWAY_MS, GONE_MS] = [1500, 4000];
/** For how long a call waits for anyone to take it, and for how long while a laptop is there. */
const [PATIENCE_MS, LONG_PATIENCE_MS] = [3000, 8000];
/** The end of a webhook's timeout that is kept for the deployed Pods. */
const RESERVE_MS = 2000;
/** After SIGTERM, until every node knows that this Pod is going. */
const DRAIN_MS = 3000;
/** Time for the kernel to deliver what it holds beyond these bytes. A reset would throw that away. */
const [LINGER_MS, UNHELD_BYTES] = [1000, 32 * 1024];
const MAX_EARLY_BYTES = 1024 * 1024;
const MAX_BODY_BYTES = 16 * 1024 * 1024;
const WINDOW_BYTES = 4 * 1024 * 1024;

const { env } = process;
// oxlint-disable-next-line typescript/no-unsafe-assignment -- there is no library here to check it with
const settings: RelaySettings = JSON.parse(env['KDEVPROXY_RELAY'] ?? '');
/** Set where this is a process of a sandbox, which has neither addresses nor routes for Pods. */
const egress = env['KDEVPROXY_EGRESS'];

interface Connection {
  readonly caller: Socket;
  readonly port: number;
  readonly isOnLaptop: boolean;
  /** How often the caller has begun to speak. */
  turns: number;
  /** Nothing while the caller has had the last word. */
  answeredAt: number | undefined;
  isRecalled: boolean;
}

const ignore = () => {};
const connections = new Set<Connection>();
/** Each takes back a call that the laptop has not answered yet. */
const offers = new Set<() => void>();
let laptop: ClientHttp2Session | undefined;
let tellLaptop: ((message: Message) => unknown) | undefined;
let heardAt = performance.now();
let callsUnderWay = 0;
let wasAway = false;
let isOver = false;
let stoppedAt: number | undefined;

const silentMs = () => performance.now() - heardAt;
const hear = () => void (heardAt = performance.now());
const isThere = () => !!laptop && !laptop.closed && !laptop.destroyed && silentMs() < AWAY_MS;

async function dialDeployed(port: number): Promise<Duplex> {
  const { address, name, namespace } = settings.deployed!;
  const signal = AbortSignal.timeout(PATIENCE_MS);
  if (!egress) {
    const socket = connect({ host: address, port, allowHalfOpen: true, noDelay: true }).on('error', ignore);
    await once(socket, 'connect', { signal }).catch((error: Error) => {
      socket.destroy();
      throw signal.aborted ? new Error('no answer') : error;
    });
    return socket;
  }
  const path = `${name}.${namespace}.svc:${port}`;
  return new Promise((resolve, reject) => {
    request({ socketPath: egress, method: 'CONNECT', path })
      .on('connect', ({ statusCode, statusMessage }, socket, head) => {
        socket.on('error', ignore).unshift(head);
        if (statusCode === 200) return resolve(Object.assign(socket, { allowHalfOpen: true }));
        socket.destroy();
        reject(new Error(statusMessage));
      })
      .on('error', reject)
      .end();
  });
}

/** The caller's first bytes go along at once, so that the offer costs no round trip. */
function offer(port: number, feed: (to: Writable) => void) {
  const stream = laptop!.request({ ':method': 'POST', ':path': `/connection/${port}` }).on('error', ignore);
  feed(stream);
  return new Promise<Duplex | undefined>((resolve) => {
    const takeBack = () => {
      if (offers.delete(takeBack)) stream.destroy();
      resolve(undefined);
    };
    offers.add(takeBack);
    stream.on('close', takeBack).on('response', (headers) => {
      if (headers[':status'] !== 200) return takeBack();
      offers.delete(takeBack);
      resolve(stream);
    });
  });
}

/** A sandbox's way to the deployed Pods is a Unix socket, which has no reset. */
function reset(end: Duplex): void {
  if (end instanceof Socket && end.remotePort && end.writable) end.resetAndDestroy();
  else end.destroy(new Error('reset'));
}

/** A failure arrives as a reset, or half an answer would pass for a whole one. */
function carry(from: Duplex, to: Duplex): void {
  let hasFailed = false;
  const passOnEnd = () => {
    // Node takes a reset that comes together with bytes for a plain end. An empty write brings it out.
    if (from instanceof Socket && from.writable && from.writableLength === 0) from.write('');
    // The stream of a tunnel that is lost has an end too, but only after it has been destroyed.
    hasFailed = !!from.errored || from.destroyed;
    if (!hasFailed) to.end();
  };
  const passOnClose = () => {
    hasFailed ||= !!from.errored || !(from.readableEnded || from instanceof Socket);
    if (!hasFailed || !to.writable) return from.readableEnded ? to.end(() => to.destroy()) : to.destroy();
    const rest: unknown = from.unpipe().read();
    const waitMs = to instanceof Socket && to.bytesWritten > UNHELD_BYTES ? LINGER_MS : 0;
    return to.write(rest ?? '', () => setTimeout(reset, waitMs, to));
  };
  from.on('end', passOnEnd).on('close', passOnClose).pipe(to, { end: false });
  if (from.readableEnded) to.end();
}

function join(caller: Socket, far: Duplex, port: number, isOnLaptop: boolean): void {
  const joined: Connection = { caller, port, isOnLaptop, turns: 1, answeredAt: undefined, isRecalled: false };
  if (caller.destroyed) return void far.destroy();
  connections.add(joined);
  caller.on('close', () => connections.delete(joined));
  caller.on('data', () => {
    if (joined.answeredAt !== undefined) joined.turns++;
    joined.answeredAt = undefined;
  });
  far.on('data', () => {
    joined.answeredAt = performance.now();
    if (isOnLaptop) hear();
  });
  carry(caller, far);
  carry(far, caller);
}

async function moveBytes(caller: Socket, port: number): Promise<void> {
  const early: Buffer[] = [];
  let listener: Writable | undefined;
  const keep = (bytes: Buffer) => {
    early.push(bytes);
    if (listener?.writable) listener.write(bytes);
    if (caller.bytesRead > MAX_EARLY_BYTES) caller.pause();
  };
  const feed = (to: Writable) => {
    listener = to;
    for (const bytes of early) to.write(bytes);
  };
  caller.on('data', keep);
  let deadline: number | undefined;
  while (!caller.destroyed && performance.now() < (deadline ?? Infinity)) {
    const taken = isThere() ? await offer(port, feed) : undefined;
    deadline ??= performance.now() + PATIENCE_MS;
    const far = taken ?? (settings.deployed && (await dialDeployed(port).catch(ignore)));
    if (far) {
      if (!taken) feed(far);
      return join(caller.off('data', keep), far, port, !!taken);
    }
    if (!settings.deployed) break;
    await sleep(2 * TICK_MS);
  }
  caller.destroy();
}

async function readWhole(message: IncomingMessage): Promise<Pick<Call, 'headers' | 'body'>> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of message as AsyncIterable<Buffer>) {
    if ((length += chunk.length) > MAX_BODY_BYTES) throw new Error('too large');
    chunks.push(chunk);
  }
  const { connection: _, 'keep-alive': __, 'transfer-encoding': ___, ...headers } = message.headers;
  return { headers, body: Buffer.concat(chunks).toString('base64') };
}

async function askLaptop(port: number, call: Call, signal: AbortSignal): Promise<Answer> {
  const stream = laptop!.request({ ':method': 'POST', ':path': `/call/${port}` }, { signal });
  const takeBack = () => stream.destroy();
  offers.add(takeBack);
  const reading = text(stream.on('error', ignore).end(JSON.stringify(call))).finally(() =>
    offers.delete(takeBack),
  );
  stream.on('data', hear);
  // oxlint-disable-next-line typescript/no-unsafe-return -- as above. Half an answer is no JSON.
  return JSON.parse(await reading);
}

async function askDeployed(port: number, { body, ...call }: Call, signal: AbortSignal): Promise<Answer> {
  const socket = await dialDeployed(port);
  const servername = String(call.headers['host']).match(/^.*\.svc/)?.[0] ?? '';
  // The authority is in the webhook's configuration, which a Pod without a token cannot read.
  const createConnection = () => connectTls({ socket, servername, ca: [], rejectUnauthorized: false });
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      request({ ...call, signal, createConnection }, resolve)
        .on('error', reject)
        .end(body, 'base64'),
    );
    return { status: response.statusCode!, ...(await readWhole(response)) };
  } finally {
    socket.destroy();
  }
}

async function findAnswer(port: number, call: Call, callerLeft: AbortSignal): Promise<Answer | undefined> {
  if (!settings.deployed)
    return isThere() ? askLaptop(port, call, callerLeft).catch(() => undefined) : undefined;
  const began = performance.now();
  const timeoutMs = 1000 * Number(/[?&]timeout=(\d+)s/.exec(call.path)?.[1] ?? 30);
  const laptopsTurn = new AbortController();
  const timer = setTimeout(() => laptopsTurn.abort(), Math.max(timeoutMs - RESERVE_MS, timeoutMs / 2));
  callerLeft.addEventListener('abort', () => (clearTimeout(timer), laptopsTurn.abort()));
  do {
    const asksLaptop = isThere() && !laptopsTurn.signal.aborted;
    const answer =
      (asksLaptop && (await askLaptop(port, call, laptopsTurn.signal).catch(ignore))) ||
      (await askDeployed(port, call, callerLeft).catch(ignore));
    if (answer) return answer;
    await sleep(2 * TICK_MS);
  } while (!callerLeft.aborted && performance.now() - began < (isThere() ? LONG_PATIENCE_MS : PATIENCE_MS));
  return undefined;
}

async function answerCall(port: number, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  const callerLeft = new AbortController();
  callsUnderWay++;
  response.on('close', () => (callsUnderWay--, callerLeft.abort()));
  const call = { method: incoming.method!, path: incoming.url!, ...(await readWhole(incoming)) };
  const answer = await findAnswer(port, call, callerLeft.signal);
  // A connection that is closed in any other way may meet the API server's next call.
  if (isOver || stoppedAt !== undefined) response.setHeader('connection', 'close');
  if (answer) response.writeHead(answer.status, answer.headers).end(answer.body, 'base64');
  else response.writeHead(502).end("kdevproxy's relay got no answer from a laptop or a deployed Pod");
}

function serveWebhooks(port: number, folder: string): (caller: Socket) => unknown {
  let [hasKey, hasClientCertificate] = [false, false];
  const server = createHttpsServer({ requestCert: true, rejectUnauthorized: false }, (incoming, response) => {
    if (!(incoming.socket instanceof TLSSocket && incoming.socket.getPeerX509Certificate()))
      return void answerCall(port, incoming, response).catch(() => response.destroy());
    // Only the operator can check it. Kubernetes' clients call again after this, on a new connection.
    hasClientCertificate = true;
    tellLaptop?.({ hasClientCertificate: port });
    incoming
      .resume()
      .on('end', () => response.writeHead(503, { 'retry-after': '0', connection: 'close' }).end());
  });
  server.keepAliveTimeout = 0;
  const read = (name: string) => readFileSync(`${env['KDEVPROXY_ROOT'] ?? ''}${folder}/${name}`);
  return (caller) => {
    try {
      // Each time, since the kubelet renews them. Halfway through that, the last pair stays.
      server.setSecureContext({ cert: read('tls.crt'), key: read('tls.key'), ca: [] });
      hasKey = true;
    } catch {}
    return hasKey && !hasClientCertificate ? server.emit('connection', caller) : moveBytes(caller, port);
  };
}

function meetLaptop(socket: Socket): void {
  const session = connectHttp2('http://laptop', {
    createConnection: () => socket,
    settings: { initialWindowSize: WINDOW_BYTES },
    maxSessionMemory: 64,
  });
  // Or calls would wait for a laptop that was killed, as for one that is silent.
  socket.on('end', () => session.destroy());
  session.on('error', ignore).on('connect', () => session.setLocalWindowSize(4 * WINDOW_BYTES));
  const control = session.request({ ':method': 'POST', ':path': '/control' }).on('error', ignore);
  const send = (message: Message) => control.writable && control.write(`${JSON.stringify(message)}\n`);
  const beats = setInterval(send, 1000, {});
  session.on('close', () => clearInterval(beats));
  control.on('close', () => session.destroy());
  control.on('response', () => {
    laptop?.destroy();
    [laptop, tellLaptop] = [session, send];
    hear();
    console.log('a laptop has connected');
    session.on('close', () => console.log('a laptop has left'));
  });
  const lines = createInterface(control).on('error', ignore);
  lines.on('line', (line) => {
    // oxlint-disable-next-line typescript/no-unsafe-assignment -- as above
    const message: Message = JSON.parse(line);
    const { recall, check } = message;
    hear();
    isOver ||= !!message.isOver;
    for (const each of connections) each.isRecalled ||= !each.isOnLaptop && each.port === recall;
    if (check === undefined) return;
    dialDeployed(check).then(
      (far) => (far.destroy(), send({ check })),
      (error: Error) => send({ check, failure: error.message }),
    );
  });
}

/**
 * Callers keep their connections, so these are closed to make them dial again. The bytes are encrypted, and a
 * connection counts as idle some time after the server has spoken. Early on, that may be TLS and not the answer.
 * A server that waits for a slow reader has not finished.
 */
const isIdle = ({ caller, answeredAt = Infinity, turns }: Connection) =>
  !caller.writableNeedDrain && performance.now() - answeredAt > (turns > 2 ? TICK_MS : AWAY_MS - TICK_MS);

function tick(): void {
  const isAway = silentMs() > AWAY_MS;
  if (isAway) for (const takeBack of offers) takeBack();
  else if (wasAway) tellLaptop?.({ wasAway });
  wasAway = isAway;
  if (silentMs() > GONE_MS) laptop?.destroy();
  for (const each of connections) {
    const mustEnd = each.isRecalled || stoppedAt !== undefined || (isAway && each.isOnLaptop);
    if (mustEnd && isIdle(each)) each.caller.destroySoon();
  }
  const hasDrained = performance.now() - (stoppedAt ?? Infinity) > (isOver ? 3 * TICK_MS : DRAIN_MS);
  if (hasDrained && connections.size + offers.size + callsUnderWay === 0) process.exit(0);
}

function listen(port: number, host: string | undefined, accept: (socket: Socket) => unknown) {
  const server = createServer({ allowHalfOpen: true, noDelay: true, keepAlive: true }, (socket) =>
    accept(socket.on('error', ignore)),
  );
  // As a process, it shares the machine's ports.
  const local = env[`KDEVPROXY_PORT_${port}`];
  const place = local || egress ? { port: Number(local), host: '127.0.0.1' } : { port, host };
  return once(server.listen(place), 'listening');
}

// After the sockets have been read: if it is this process that was held up, the laptop has not been silent.
setInterval(() => setImmediate(tick), TICK_MS);
process.on('SIGTERM', () => (stoppedAt ??= performance.now()));
await Promise.all([
  listen(settings.tunnelPort, '127.0.0.1', meetLaptop),
  ...settings.ports.map((port) => {
    const folder = settings.keyFolders[port];
    return listen(
      port,
      undefined,
      folder ? serveWebhooks(port, folder) : (caller) => moveBytes(caller, port),
    );
  }),
]);
await listen(settings.statusPort, undefined, (socket) => socket.resume().end(`${Math.round(silentMs())}\n`));
