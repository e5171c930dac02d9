import { once } from 'node:events';
import { get } from 'node:http';
import { createInterface } from 'node:readline';
import { PROTOBUF } from '../../../src/kube/protobuf.js';
import { afterTest } from '../../support/cleanup.js';

/** Keeps each message as `level message`, and its fields as JSON in `everything`. */
export function levelledLog(debug = false) {
  const lines: string[] = [];
  const everything: string[] = [];
  const at = (level: string) => (message: string, fields?: object) => {
    lines.push(`${level} ${message}`);
    everything.push(message, JSON.stringify(fields ?? {}));
  };
  const logger = {
    debug: debug ? at('debug') : () => {},
    info: at('info'),
    warn: at('warn'),
    error: at('error'),
    isDebugEnabled: () => debug,
  };
  /** Without durations, which differ from run to run. */
  const matching = (pattern: RegExp) =>
    lines.filter((line) => pattern.test(line)).map((line) => line.replace(/ (\d+ms|\d+\.\ds)\b/, ' TIME'));
  return { logger, lines, everything, matching };
}

/** A merge patch whose answer comes as Go operators ask for it. */
export const PATCH_FOR_PROTOBUF = { 'content-type': 'application/merge-patch+json', accept: PROTOBUF };

/** Reads the live page's events as the page does. */
export async function followPage(inspectorUrl: string) {
  const request = get(inspectorUrl.replace('/?', '/events?'), { agent: false }).on('error', () => {});
  afterTest(() => request.destroy());
  const [response] = await once(request, 'response');
  const lines = createInterface(response)[Symbol.asyncIterator]();
  const updates: any[] = [];
  const entries = () => updates.flatMap((update) => update.entries);

  /** Reads on until `find` gives something. */
  async function until<T>(find: () => T | undefined | false): Promise<T> {
    for (;;) {
      const found = find();
      if (found) return found;
      const { value, done } = await lines.next();
      if (done) throw new Error(`the events ended without ${String(find)}`);
      if (value.startsWith('data: ')) updates.push(JSON.parse(value.slice('data: '.length)));
    }
  }
  const diffOf = async ({ id }: { id: number }) =>
    (await until(() => entries().find(({ callId }) => callId === id))).diff;
  const latest = (part: string) => updates.findLast((update) => update[part])?.[part];
  return { updates, entries, until, diffOf, latest };
}
