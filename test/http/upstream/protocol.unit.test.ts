import { expect } from 'chai';
import { protocolChooser } from '../../../src/http/upstream/protocol.js';
import type { ApiRequest } from '../../../src/kube/handler.js';
import { parseRequestInfo } from '../../../src/kube/request-info.js';

function chooser() {
  let now = 0;
  const choose = protocolChooser(() => now);
  const call = (method = 'GET', target = '/api/v1/pods') =>
    choose({ method, target, headers: [], info: parseRequestInfo(method, target) } as unknown as ApiRequest);
  /** The protocols that reads get over two seconds at this rate. */
  const readAt = (perSecond: number) => [
    ...new Set(Array.from({ length: 2 * perSecond }, () => ((now += 1000 / perSecond), call()))),
  ];
  return { call, readAt };
}

describe('the choice of protocol', () => {
  it('stays with HTTP/2 at the rates of an operator', () => {
    expect(chooser().readAt(400)).to.deep.equal(['http2']);
  });

  it('moves a flood of reads to HTTP/1.1 for as long as it lasts, and no watch or write', () => {
    const { call, readAt } = chooser();
    expect(readAt(5000)).to.deep.equal(['http2', 'idle http1']);
    expect([call('POST'), call('GET', '/api/v1/pods?watch=true')]).to.deep.equal(['http2', 'http2']);
    expect(readAt(10)).to.deep.equal(['idle http1', 'http2']);
  });
});
