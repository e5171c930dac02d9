// The protocol of exec and attach: a stream each for stdin, stdout and stderr, and one for how the command ended.
import { type Duplex, Readable, Transform, type Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { explain } from '../../../base/errors.js';
import { ignore } from '../../../base/ignore.js';
import { statusObject } from '../../../kube/status.js';
import { type Conversation, nowhere } from '../containers/exec.js';
import { acceptSpdy, acceptWebSocket, isWebSocket, type Upgrade } from './upgrades.js';

/** In the order of their WebSocket channels. */
const STREAMS = ['stdin', 'stdout', 'stderr', 'error', 'resize'];
const SPDY_PROTOCOL = /^v[234]\.channel\.k8s\.io$/;
const INPUT_QUIET_MS = 250;
const INPUT_LIMIT_MS = 5000;

interface Status {
  readonly status?: string;
  readonly message?: string;
}

/** Clients take the exit code from the cause. */
function statusOf(exitCode: number): object {
  if (exitCode === 0) return { metadata: {}, status: 'Success' };
  return {
    metadata: {},
    status: 'Failure',
    message: `command terminated with non-zero exit code: exit status ${exitCode}`,
    reason: 'NonZeroExitCode',
    details: { causes: [{ reason: 'ExitCode', message: String(exitCode) }] },
  };
}

const replacing = (pattern: RegExp, by: string) =>
  new Transform({
    transform: (bytes: Buffer, _, done) =>
      done(null, Buffer.from(bytes.toString('latin1').replace(pattern, by), 'latin1')),
  });

/** Resolves when all that was written has been sent. */
const flush = (stream: Writable) => finished(stream.end(), { readable: false }).catch(ignore);

/** If the API server hangs up on input that is still coming, the reset can cost the client its answer. */
async function letInputEnd(stdin: Readable): Promise<void> {
  const patience = new AbortController();
  const [quiet, limit] = [INPUT_QUIET_MS, INPUT_LIMIT_MS].map((ms) => setTimeout(() => patience.abort(), ms));
  stdin
    .unpipe()
    .on('data', () => quiet!.refresh())
    .resume();
  await finished(stdin, { writable: false, signal: patience.signal }).catch(ignore);
  for (const timer of [quiet, limit]) clearTimeout(timer);
}

/** Holds a conversation over the streams that the client asked for. */
export function serveCommand(upgrade: Upgrade, converse: Conversation): void {
  const asks = (name: string) => upgrade.query.get(name) === '1';
  const hasTerminal = asks('tty');
  const isWanted = {
    stdin: asks('input'),
    stdout: asks('output'),
    stderr: asks('error') && !hasTerminal,
    error: true,
  };
  const wanted = Object.entries(isWanted).flatMap(([name, is]) => (is ? [name] : []));
  const left = new AbortController();
  upgrade.connection.on('close', () => left.abort());

  async function serve(streams: ReadonlyMap<string, Duplex>, protocol: string): Promise<void> {
    const stdin = streams.get('stdin') ?? Readable.from([], { objectMode: false });
    const [stdout, stderr] = [streams.get('stdout') ?? nowhere(), streams.get('stderr') ?? nowhere()];
    // There is no real terminal, but the client's is raw, and relies on ours for line ends.
    const screen = hasTerminal ? replacing(/\r?\n/g, '\r\n') : undefined;
    screen?.pipe(stdout);
    const stdio = screen
      ? { stdin: stdin.pipe(replacing(/\r/g, '\n')), stdout: screen, stderr: screen }
      : { stdin, stdout, stderr };
    const status: Status = await converse(stdio, left.signal).then(statusOf, (error: unknown) =>
      statusObject(500, explain(error)),
    );
    await letInputEnd(stdin);
    if (screen) await Promise.race([finished(screen.end()), finished(stdout)]).catch(ignore);
    await Promise.all([flush(stdout), flush(stderr)]);
    const report = /^v[45]/.test(protocol) ? JSON.stringify(status) : status.message;
    if (report) streams.get('error')!.write(report);
    await Promise.all([...streams.values()].map(flush));
  }

  if (isWebSocket(upgrade)) {
    return acceptWebSocket(upgrade, STREAMS.length, (open) => {
      const named = STREAMS.map((name, number) => [name, open.channels[number]!] as const);
      for (const [name, channel] of named) if (name !== 'stdin' || !isWanted.stdin) channel.resume();
      const streams = new Map(named.filter(([name]) => wanted.includes(name)));
      // Some clients take an empty first message as the sign that the command runs.
      (streams.get('stdout') ?? streams.get('stderr') ?? streams.get('error'))!.write(Buffer.alloc(0));
      void serve(streams, open.protocol).then(() => open.close());
    });
  }
  const streams = new Map<string, Duplex>();
  const { protocol } = acceptSpdy(upgrade, SPDY_PROTOCOL, (stream, headers) => {
    const name = headers.get('streamtype') ?? '';
    if (name !== 'stdin') stream.resume();
    if (streams.has(name) || !(wanted.includes(name) || name === 'resize')) return void stream.destroy();
    streams.set(name, stream);
    const expected = wanted.length + Number(hasTerminal && !protocol.startsWith('v2'));
    if (streams.size === expected) void serve(streams, protocol).then(() => upgrade.connection.end());
  });
}
