import { expect } from 'chai';
import type { ApiRequest } from '../../src/kube/handler.js';
import { parseRequestInfo } from '../../src/kube/request-info.js';
import { protocolChooser } from '../../src/upstream/protocol.js';

const call = (method: string, target: string) =>
  ({ method, target, headers: [], info: parseRequestInfo(method, target) }) as unknown as ApiRequest;

describe('the choice of protocol', () => {
  it('moves only plain reads to HTTP/1.1, and only while there are very many', () => {
    let time = 0;
    const choose = protocolChooser(() => time);
    const read = call('GET', '/api/v1/pods');
    const burst = Array.from({ length: 600 }, () => choose(read));
    expect([burst.lastIndexOf('http2'), burst.at(-1)]).to.deep.equal([499, 'idle http1']);
    expect([call('GET', '/api/v1/pods?watch=1'), call('DELETE', '/api/v1/pods')].map(choose)).to.deep.equal([
      'http2',
      'http2',
    ]);
    expect([1000, 2000].map((at) => ((time = at), choose(read)))).to.deep.equal(['idle http1', 'http2']);
  });
});
