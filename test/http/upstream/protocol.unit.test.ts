import { expect } from 'chai';
import { protocolChooser } from '../../../src/http/upstream/protocol.js';
import type { ApiRequest } from '../../../src/kube/handler.js';
import { parseRequestInfo } from '../../../src/kube/request-info.js';

const call = (method: string, target: string) =>
  ({ method, target, headers: [], info: parseRequestInfo(method, target) }) as unknown as ApiRequest;

describe('the choice of protocol', () => {
  /** `forASecond` spreads reads over one second, and gives the protocol of the last. */
  function chooser() {
    let [time, bytes] = [0, 0];
    const choose = protocolChooser(
      () => bytes,
      () => time,
    );
    const forASecond = (reads: number, bytesEach: number) =>
      Array.from({ length: reads }, () => {
        time += 1000 / reads;
        bytes += bytesEach;
        return choose(call('GET', '/api/v1/pods'));
      }).at(-1);
    return { choose, forASecond };
  }

  it('moves them as soon as a flood is certain', () => {
    let bytes = 0;
    const choose = protocolChooser(
      () => bytes,
      () => 0,
    );
    const list = () => ((bytes += 20_000_000), choose(call('GET', '/api/v1/pods')));
    expect([list(), list()]).to.deep.equal(['http2', 'idle http1']);
  });

  for (const [what, reads, bytesEach] of [
    ['very many', 800, 2000],
    ['very large', 4, 20_000_000],
  ] as const) {
    it(`moves only plain reads to HTTP/1.1, and only while they are ${what}`, () => {
      const { choose, forASecond } = chooser();
      expect([forASecond(reads / 2, bytesEach), forASecond(reads, bytesEach)]).to.deep.equal([
        'http2',
        'idle http1',
      ]);
      const others = [call('GET', '/api/v1/pods?watch=1'), call('DELETE', '/api/v1/pods')];
      expect([...others.map(choose), forASecond(reads / 2, bytesEach)]).to.deep.equal(Array(3).fill('http2'));
    });
  }
});
