import { expect } from 'chai';
import { Asker } from '../../../src/features/cache/ask.js';
import { Learner } from '../../../src/features/cache/learn.js';
import { Memory } from '../../../src/features/cache/memory.js';
import { parseQuery } from '../../../src/features/cache/query.js';
import { RollCall } from '../../../src/features/cache/roll-call.js';
import { Shelf } from '../../../src/features/cache/shelf.js';
import { takeCensus } from '../../../src/features/cache/take-census.js';
import type { Handler } from '../../../src/kube/handler.js';
import { parseRequestInfo } from '../../../src/kube/request-info.js';

const COUNT = 2000;

/** The ways that are tried, in order, on a server that refuses each. */
async function waysFor(objectBytes: number, metadataBytes: number, link: 'near' | 'far'): Promise<string[]> {
  const memory = new Memory(2 ** 30);
  const shelf = new Shelf({ memory, definition: Promise.resolve('v1'), onRelease() {} });
  const bytes = new Uint8Array(objectBytes);
  for (let index = 1; index <= COUNT; index++) {
    const id = String(index);
    shelf.add([{ namespace: '', name: id, uid: id, resourceVersion: id, bytes, metadataBytes }]);
  }
  const learner = new Learner(shelf, memory.maxBytes, () => {});
  learner.isNear = link === 'near';
  learner.listMs = shelf.bytes / (learner.isNear ? 100_000 : 6000);

  const ways: string[] = [];
  const refuse: Handler = async ({ target, info }) => {
    const isTable = target.includes('includeObject');
    ways.push(info.verb === 'watch' ? 'roll call' : isTable ? 'replay' : 'metadata');
    return { status: 422, headers: [], body: Buffer.alloc(0) };
  };
  const target = '/api/v1/configmaps?resourceVersion=0';
  const info = parseRequestInfo('GET', target);
  const request = { method: 'GET', target, headers: [], info, signal: new AbortController().signal };
  const asker = new Asker(refuse, request);
  await takeCensus({ query: parseQuery(request)!, asker, shelf, learner, rollCall: new RollCall() }).catch(
    () => {},
  );
  return ways;
}

describe('how the cache asks what a list contains', () => {
  const cases = [
    ['large objects', 20_000, 300, 'far', ['metadata']],
    ['large objects', 20_000, 300, 'near', ['metadata']],
    ['applied objects', 40_000, 20_000, 'far', ['roll call', 'replay', 'metadata']],
    ['applied objects', 40_000, 20_000, 'near', ['roll call']],
    ['objects like Pods', 6000, 3000, 'far', ['roll call', 'metadata']],
    ['objects like Pods', 6000, 3000, 'near', []],
  ] as const;
  for (const [title, objectBytes, metadataBytes, link, ways] of cases) {
    it(`${title}, ${link}: ${ways.join(', then ') || 'not at all'}`, async () => {
      expect(await waysFor(objectBytes, metadataBytes, link)).to.eql(ways);
    });
  }
});
