import { expect } from 'chai';
import * as fc from 'fast-check';
import { parseRequestInfo } from '../../src/kube/request-info.js';
import { queryValues } from '../../src/kube/request-target.js';
import { direct, sharedSandbox } from '../support/sandbox.js';

describe('RequestInfo', () => {
  it("agrees with the real API server's audit log", async () => {
    const segment = fc.constantFrom(
      'namespaces',
      'namespaces',
      'absent',
      'pods',
      'p%6Fds',
      'widgets',
      'watch',
      'proxy',
      'status',
      'finalize',
      'exec',
      'a:b',
      'caf%C3%A9',
    );
    const parameter = fc.constantFrom(
      'watch=1',
      'watch=False',
      'watch=0',
      'watch',
      'w%61tch=no',
      'watch=1;x',
      'watch=%zz',
      'fieldSelector=metadata.name%3Dweb',
      'fieldSelector=a%3Db,metadata.name==db',
      'fieldSelector=metadata.name!=web',
    );
    // The user may do nothing, so no generated call has an effect.
    const headers = { 'impersonate-user': 'nobody' };
    const calls = fc
      .sample(
        fc.tuple(
          fc.constantFrom('GET', 'GET', 'GET', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'),
          fc.constantFrom(
            '/api/v1',
            '/api/v1',
            '/apis/apps/v1',
            '/apis/apps',
            '/apis',
            '/%61pi/v1',
            '/other',
          ),
          fc.array(segment, { maxLength: 6 }),
          fc.constantFrom('', '', '/'),
          fc.array(parameter, { maxLength: 2 }),
        ),
        { seed: 7, numRuns: 500 },
      )
      .map(([method, root, segments, slash, query], index) => ({
        method,
        target: `${[root, ...segments].join('/')}${slash}?${[...query, `probe=${index}`].join('&')}`,
      }));
    for (const { method, target } of calls)
      (await direct('c-m-west').open(method, target, undefined, headers)).destroy();

    const events = new Map(
      (await sharedSandbox())
        .auditEvents('c-m-west')
        .filter(({ stage }) => stage === 'RequestReceived')
        .map((event) => [event.requestURI, event]),
    );
    const audited = calls.filter(({ target }) => events.has(target));
    expect(audited.length).to.be.above(450);
    for (const { method, target } of audited) {
      const { verb, objectRef = {} } = events.get(target);
      const { apiGroup: group = '', resource = '', subresource = '', namespace = '', name = '' } = objectRef;
      expect(parseRequestInfo(method, target), `${method} ${target}`).to.include({
        verb,
        group,
        resource,
        subresource,
        namespace,
        name,
      });
    }
  });

  it('marks the paths that a gateway might read in another way', () => {
    for (const path of [
      '/api//v1/pods',
      '/api/v1/pods%2Fx',
      '/api/v1/pods;x',
      '/api/v1/%2570ods',
      '/api\\v1',
      '/api/v1/%',
      '/api/v1/pods#x',
    ]) {
      expect(parseRequestInfo('GET', path).ambiguous, path).to.equal(true);
    }
    expect(parseRequestInfo('GET', '/apis/g/v1/roles/system%3Aa?x=%2F//;').ambiguous).to.equal(false);
  });

  it('reads back any well-formed query', () => {
    const text = fc.string({ unit: 'grapheme', maxLength: 6 });
    const property = fc.property(fc.array(fc.tuple(fc.oneof(fc.constant('a b'), text), text)), (pairs) => {
      const query = new URLSearchParams(pairs);
      expect(queryValues(query.toString(), 'a b')).to.deep.equal(query.getAll('a b'));
    });
    fc.assert(property, { seed: 7, numRuns: 500 });
  });
});
