import type { ServerResponse } from 'node:http';
import { type Entry, type Log, MAX_LOG_BYTES } from '../containers/log.js';

/** Answers `kubectl logs`. The API server has checked the query. */
export async function serveLog(log: Log, query: URLSearchParams, response: ServerResponse): Promise<void> {
  const numberOf = (name: string) => Number(query.get(name) ?? Infinity);
  const since = Date.parse(query.get('sinceTime') ?? '') || Date.now() - 1000 * numberOf('sinceSeconds');
  const hasTimes = query.get('timestamps') === 'true';
  let bytesLeft = numberOf('limitBytes');
  const left = new AbortController();
  response.on('close', () => left.abort());

  const format = ({ at, bytes, startsLine }: Entry) =>
    hasTimes && startsLine
      ? [Buffer.from(new Date(at).toISOString().replace('Z', '000000Z ')), bytes]
      : [bytes];
  function send(entries: readonly Entry[]): void {
    const bytes = Buffer.concat(entries.flatMap(format));
    response.write(bytes.subarray(0, bytesLeft));
    bytesLeft = Math.max(bytesLeft - bytes.length, 0);
    if (bytesLeft === 0) left.abort();
    // A process does not wait for a reader that has stalled.
    if (response.writableLength > 4 * MAX_LOG_BYTES) response.destroy();
  }

  response.writeHead(200, { 'Content-Type': 'text/plain' }).flushHeaders();
  send(log.tail(numberOf('tailLines')).filter(({ at }) => at >= since));
  if (query.get('follow') === 'true') {
    const sendOne = (entry: Entry) => send([entry]);
    log.on('entry', sendOne);
    await log.untilEnded(left.signal);
    log.off('entry', sendOne);
  }
  response.end();
}
