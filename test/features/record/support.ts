import { once } from 'node:events';
import { get } from 'node:http';
import { createInterface } from 'node:readline';
import { PROTOBUF } from '../../../src/kube/protobuf.js';
import { afterTest } from '../../support/cleanup.js';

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
