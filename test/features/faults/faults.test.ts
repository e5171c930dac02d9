import { once } from 'node:events';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { WebSocket } from 'ws';
import { checkRule } from '../../../src/features/faults/rule.js';
import { KdevproxyError } from '../../../src/index.js';
import { afterTest } from '../../support/cleanup.js';
import { failureOf } from '../../support/far-end.js';
import { configMap, configMaps, sandboxProxy, scripted } from '../../support/proxied.js';
import { direct, newNamespace } from '../../support/sandbox.js';

const east = direct('c-m-east');
const inServersWords = (status: any) => ({
  ...status,
  message: status.message.replace('kdevproxy: injected by --fault: ', ''),
});

describe('faults', () => {
  let maps: string;
  beforeEach(async () => {
    maps = configMaps(await newNamespace());
    await east.create(maps, configMap('a'));
  });

  it("give the real server's conflicts, as often as asked", async () => {
    const { api } = await sandboxProxy({
      fault: [
        'status=409,verb=update,resource=configmaps,times=1',
        { status: 409, verb: 'create', name: 'a' },
      ],
    });
    const stale = { metadata: { name: 'a', resourceVersion: '1' } };
    const update = () => api.send('PUT', `${maps}/a`, configMap('a', { set: 'yes' }));
    expect(inServersWords((await update()).body)).to.deep.equal(
      (await east.send('PUT', `${maps}/a`, stale)).body,
    );
    expect((await east.get(`${maps}/a`)).body).not.to.have.property('data');
    expect((await update()).status).to.equal(200);

    const exists = await api.create(maps, configMap('a'));
    expect(exists.body.message).to.match(/^kdevproxy: /);
    expect(inServersWords(exists.body)).to.deep.equal((await east.create(maps, configMap('a'))).body);
    expect((await api.create(maps, configMap('b'))).status).to.equal(201);
  });

  it("give the real server's 401 and 404, also for a call that names no object", async () => {
    const { api } = await sandboxProxy({ fault: ['status=401,times=1', 'status=404'] });
    expect(inServersWords((await api.get(maps)).body)).to.deep.equal(
      (await east.get(maps, { authorization: 'Bearer wrong' })).body,
    );
    for (const path of [`${maps}/missing`, '/api/v1/missing']) {
      expect(inServersWords((await api.get(path)).body)).to.deep.equal((await east.get(path)).body);
    }
  });

  it('throttle with Retry-After, until removed', async () => {
    const { api, proxy } = await sandboxProxy();
    const fault = proxy.addFault('status=429,retry-after=3');
    const { headers, body } = await api.get(maps);
    expect([headers['retry-after'], body.reason, body.details.retryAfterSeconds]).to.deep.equal([
      '3',
      'TooManyRequests',
      3,
    ]);
    fault.remove();
    expect([(await api.get(maps)).status, fault.fired]).to.deep.equal([200, 1]);
  });

  it('match a resource in any spelling, and nothing else', async () => {
    const { api, proxy, log } = await sandboxProxy({ contexts: ['c-m-east', 'c-m-west'] });
    for (const resource of ['cm', 'ConfigMap', 'configmaps.v1.']) {
      proxy.addFault({ status: 500, resource, times: 1 });
      const statuses = [await api.get('/api/v1/secrets'), await api.get(maps), await api.get(maps)].map(
        ({ status }) => status,
      );
      expect(statuses, resource).to.deep.equal([200, 500, 200]);
    }
    for (const part of ['namespace=other', 'name=b', 'verb=list', 'context=c-m-west', 'resource=cm/status'])
      proxy.addFault(`status=500,${part}`);
    expect((await api.get(`${maps}/a`)).status).to.equal(200);
    await proxy.close();
    expect(log.filter((line) => line.includes('never struck'))).to.have.length(5);
  });

  it('refuse a context that the proxy does not serve', async () => {
    const message = `--fault 'status=500,context=nope': this proxy serves no context "nope"`;
    const { proxy } = await sandboxProxy();
    expect(() => proxy.addFault({ status: 500, context: 'nope' })).to.throw(KdevproxyError, message);
    expect((await failureOf(sandboxProxy({ fault: 'status=500,context=nope' }))).message).to.equal(message);
  });

  it('strike the same calls for the same seed', async () => {
    async function pattern(seed: number) {
      const { api } = await sandboxProxy({ fault: `status=500,probability=0.5,seed=${seed}` });
      let struck = '';
      for (let call = 0; call < 30; call++) struck += (await api.get('/version')).status === 500 ? 'x' : '.';
      return struck;
    }
    const [first, again, other] = await Promise.all([pattern(1), pattern(1), pattern(2)]);
    expect(first).to.equal(again).and.not.to.equal(other);
    expect(first.replaceAll('.', '').length).to.be.within(7, 23);
  });

  it('hold a delayed call back while others pass', async () => {
    const { api } = await sandboxProxy({ fault: ['delay=1h,verb=delete', 'delay=20,verb=get'] });
    const held = api.delete(`${maps}/a`).catch(() => 'cut at close');
    expect(await Promise.race([held, api.get(`${maps}/a`).then(({ status }) => status)])).to.equal(200);
    expect((await east.get(`${maps}/a`)).status).to.equal(200);
  });

  it('drop a connection before the server sees the call', async () => {
    const { api } = await sandboxProxy({ fault: 'drop,verb=delete' });
    expect(await api.delete(`${maps}/a`).catch(({ code }) => code)).to.equal('ECONNRESET');
    expect((await east.get(`${maps}/a`)).status).to.equal(200);
  });

  it('cut new watches and open ones, never ending them cleanly', async () => {
    const { api, proxy } = await sandboxProxy({ fault: 'cut,times=1' });
    const watch = async () => (await api.open('GET', `${maps}?watch=true`)).resume();
    expect((await once(await watch(), 'error'))[0].code).to.equal('ECONNRESET');
    const open = await watch();
    await once(open, 'data');
    const fault = proxy.addFault({ cut: true, resource: 'configmaps', times: 1 });
    expect([(await once(open, 'error'))[0].code, fault.fired]).to.deep.equal(['ECONNRESET', 1]);
  });

  for (const rule of ['cut', 'status=410']) {
    it(`break off a watch that still awaits its answer when '${rule}' is added`, async () => {
      const { proxy, server, open } = await scripted(() => {});
      const opening = open('/api/v1/pods?watch=true');
      const [, response] = await once(server, 'request');
      proxy.addFault(rule);
      response.flushHeaders();
      expect((await once((await opening).resume(), 'error'))[0].code).to.equal('ECONNRESET');
    });
  }

  it('expire a watch with the event that the server sends, and leave lists alone', async () => {
    const { api } = await sandboxProxy({ fault: 'status=410' });
    const { status, body } = await api.get(`${maps}?watch=true`);
    expect([status, body.type]).to.deep.equal([200, 'ERROR']);
    expect(body.object).to.include({ kind: 'Status', code: 410, reason: 'Expired' });
    expect((await api.get(maps)).status).to.equal(200);
  });

  it('expire a watch over WebSocket with that event, and close it normally', async () => {
    const { url } = await scripted(undefined, { fault: 'status=410' });
    for (const protocols of [[], ['chosen']]) {
      const watch = new WebSocket(`${url.replace('http', 'ws')}${maps}?watch=true`, protocols);
      afterTest(() => watch.terminate());
      const [[text, isBinary], [code]] = await Promise.all([once(watch, 'message'), once(watch, 'close')]);
      const { type, object } = JSON.parse(text);
      expect([type, object.code, isBinary, code]).to.deep.equal(['ERROR', 410, false, 1000]);
    }
  });
});

describe('a fault rule', () => {
  const bad = {
    'status=200': 'status=200',
    'status=abc': 'status=abc',
    status: 'status=true',
    'staus=409': '"staus"',
    'status=409,verb=upsert': 'verb=upsert',
    'status=409,times=0': 'times=0',
    'status=409,probability=2': 'probability=2',
    'status=409,status=500': 'status is given twice',
    'delay=soon': 'delay=soon',
    'verb=get': 'none of status',
    'drop,status=500': 'more than one',
    'cut,verb=get': 'cut applies to watches',
    '': 'none of status',
  };
  for (const [rule, part] of Object.entries(bad)) {
    it(`'${rule}' is refused, naming ${part}`, () => {
      expect(() => checkRule(rule)).to.throw(KdevproxyError, new RegExp(`': .*${part}`));
    });
  }

  it('that is missing is refused too', () =>
    expect(() => checkRule(undefined as any)).to.throw(KdevproxyError, 'none of status'));

  it('means the same as text and as an object', () => {
    const rule = fc.record(
      {
        status: fc.integer({ min: 400, max: 599 }),
        delay: fc.nat(9999),
        times: fc.integer({ min: 1 }),
        verb: fc.constantFrom('get', 'watch'),
        name: fc.stringMatching(/^[a-z0-9:=.]+$/),
      },
      { requiredKeys: ['status'], noNullPrototype: true },
    );
    const property = fc.property(rule, (object) => {
      const { text } = checkRule(object);
      expect(checkRule(text)).to.deep.equal({ ...object, text });
    });
    fc.assert(property, { seed: 5 });
  });

  it('is taken or refused by name, whatever is typed', () => {
    const typed = fc.array(
      fc.constantFrom('status', 'cut', 'delay', '__proto__', '=', '=', ',', '409', '-1', '1s', ' ', 'NaN'),
    );
    const property = fc.property(typed, (pieces) => {
      try {
        return checkRule(pieces.join('')).text === pieces.join('');
      } catch (error) {
        return error instanceof KdevproxyError && error.code === 'INVALID_OPTION';
      }
    });
    fc.assert(property, { seed: 5, numRuns: 2000 });
  });
});
