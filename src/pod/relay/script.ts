// The relay of `kdevproxy --intercept`. It offers each connection to a laptop, and gives it to the deployed Pods
// when none takes it. It only moves bytes. This text is a Pod's argument, so it may import only Node's own modules.
import { once } from 'node:events';
import { request } from 'node:http';
import { type ClientHttp2Session, connect as connectHttp2 } from 'node:http2';
import { connect, createServer, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import type { Duplex, Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Message, RelaySettings } from './contract.js';

const TICK_MS = 100;
/** A laptop that is silent for this long gets no calls, and after the second its connections are cut. */
const [AWAY_MS, GONE_MS] = [1500, 4000];
/** For how long a call waits for anyone to take it. */
const PATIENCE_MS = 3000;
/** After SIGTERM, until every node knows that this Pod is going. */
const DRAIN_MS = 3000;
const MAX_EARLY_BYTES = 1024 * 1024;
const WINDOW_BYTES = 4 * 1024 * 1024;

const { env } = process;
// oxlint-disable-next-line typescript/no-unsafe-assignment -- there is no library here to check it with
const settings: RelaySettings = JSON.parse(env['KDEVPROXY_RELAY'] ?? '');
/** Set where this is a process of a sandbox, which has neither addresses nor routes for Pods. */
const egress = env['KDEVPROXY_EGRESS'];

interface Call {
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
const calls = new Set<Call>();
/** Each takes back a call that the laptop has not answered yet. */
const offers = new Set<() => void>();
let laptop: ClientHttp2Session | undefined;
let heardAt = performance.now();
let isOver = false;
let stoppedAt: number | undefined;

const silentMs = () => performance.now() - heardAt;
const hear = () => void (heardAt = performance.now());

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
function offer(session: ClientHttp2Session, port: number, feed: (to: Writable) => void) {
  const stream = session.request({ ':method': 'POST', ':path': `/${port}` }).on('error', ignore);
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

function join(caller: Socket, far: Duplex, port: number, isOnLaptop: boolean): void {
  const call: Call = { caller, port, isOnLaptop, turns: 1, answeredAt: undefined, isRecalled: false };
  if (caller.destroyed) return void far.destroy();
  calls.add(call);
  caller.on('close', () => calls.delete(call));
  caller.on('data', () => {
    if (call.answeredAt !== undefined) call.turns++;
    call.answeredAt = undefined;
  });
  far.on('data', () => {
    call.answeredAt = performance.now();
    if (isOnLaptop) hear();
  });
  const carry = (from: Duplex, to: Duplex) =>
    from.on('close', () => (from.readableEnded ? to.end(() => to.destroy()) : to.destroy())).pipe(to);
  carry(caller, far);
  carry(far, caller);
}

async function serve(caller: Socket, port: number): Promise<void> {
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
    const isThere = laptop && !laptop.closed && !laptop.destroyed && silentMs() < AWAY_MS;
    const taken = isThere ? await offer(laptop!, port, feed) : undefined;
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

function meetLaptop(socket: Socket): void {
  const session = connectHttp2('http://laptop', {
    createConnection: () => socket,
    settings: { initialWindowSize: WINDOW_BYTES },
    maxSessionMemory: 64,
  });
  session.on('error', ignore).on('connect', () => session.setLocalWindowSize(4 * WINDOW_BYTES));
  const control = session.request({ ':method': 'POST', ':path': '/control' }).on('error', ignore);
  const send = (message: Message) => control.writable && control.write(`${JSON.stringify(message)}\n`);
  const beats = setInterval(send, 1000, {});
  session.on('close', () => clearInterval(beats));
  control.on('close', () => session.destroy());
  control.on('response', () => {
    laptop?.destroy();
    laptop = session;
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
    for (const call of calls) call.isRecalled ||= !call.isOnLaptop && call.port === recall;
    if (check === undefined) return;
    dialDeployed(check).then(
      (far) => (far.destroy(), send({ check })),
      (error: Error) => send({ check, failure: error.message }),
    );
  });
}

/**
 * The API server keeps its connections, so they are closed to make it dial again. The bytes are encrypted, and a
 * connection counts as idle some time after the server has spoken. Early on, that may be TLS and not the answer.
 */
const isIdle = ({ answeredAt = Infinity, turns }: Call) =>
  performance.now() - answeredAt > (turns > 2 ? TICK_MS : AWAY_MS - TICK_MS);

function tick(): void {
  const isAway = silentMs() > AWAY_MS;
  if (isAway) for (const takeBack of offers) takeBack();
  if (silentMs() > GONE_MS) laptop?.destroy();
  for (const call of calls) {
    const mustEnd = call.isRecalled || stoppedAt !== undefined || (isAway && call.isOnLaptop);
    if (mustEnd && isIdle(call)) call.caller.destroySoon();
  }
  const hasDrained = stoppedAt !== undefined && (isOver || performance.now() - stoppedAt > DRAIN_MS);
  if (hasDrained && calls.size + offers.size === 0) process.exit(0);
}

function listen(port: number, host: string | undefined, accept: (socket: Socket) => unknown) {
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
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
  ...settings.ports.map((port) => listen(port, undefined, (caller) => serve(caller, port))),
]);
await listen(settings.statusPort, undefined, (socket) => socket.resume().end(`${Math.round(silentMs())}\n`));
