import { setImmediate as nextTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect } from 'chai';
import { onAbort } from '../../../src/base/abort.js';
import { silentLogger } from '../../../src/base/logger.js';
import { ListCache } from '../../../src/features/cache/layer.js';
import { Memory } from '../../../src/features/cache/memory.js';
import { OpenApiCache } from '../../../src/features/cache/openapi.js';
import { chain, type Handler } from '../../../src/kube/handler.js';
import { parseRequestInfo } from '../../../src/kube/request-info.js';

const items = [{ metadata: { name: 'one', uid: '1', resourceVersion: '1' } }];

describe('what the cache holds beside what it counts', () => {
  for (const target of ['/api/v1/nodes', '/openapi/v2']) {
    it(`is not the first answer for ${target}`, async () => {
      const bodies: WeakRef<Buffer>[] = [];
      const server: Handler = async ({ headers, signal }) => {
        const kind = headers.includes('accept') ? 'PartialObjectMetadataList' : 'NodeList';
        const answer = {
          kind,
          apiVersion: 'v1',
          metadata: { resourceVersion: '1' },
          items,
          gitVersion: 'v1',
        };
        const body = Buffer.from(JSON.stringify(answer));
        bodies.push(new WeakRef(body));
        // As a connection does, a call keeps its answer.
        onAbort(signal, () => body);
        const status = headers.includes('If-None-Match') ? 304 : 200;
        return { status, headers: ['Content-Type', 'application/json', 'ETag', '"1"'], body };
      };
      const memory = new Memory(2 ** 20);
      const lists = new ListCache({ context: 'dev', handler: server }, memory, silentLogger);
      const handler = chain([lists.layer, new OpenApiCache(memory).layer], server);
      const info = parseRequestInfo('GET', target);
      const isWarm = async () =>
        !!(await handler({ method: 'GET', target, headers: [], info, signal: new AbortController().signal }))
          .cached;
      expect([await isWarm(), await isWarm()]).to.eql([false, true]);

      await nextTurn();
      setFlagsFromString('--expose-gc');
      runInNewContext('gc')();
      expect(bodies.filter((body) => body.deref())).to.eql([]);
      expect(await isWarm()).to.equal(true);
    });
  }
});
