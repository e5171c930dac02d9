import { expect } from 'chai';
import { configMap, configMaps, sandboxProxy, scripted } from '../support/proxied.js';
import { newNamespace } from '../support/sandbox.js';

const rejection = (promise: Promise<unknown>): Promise<any> =>
  promise.then(
    () => expect.fail('it resolved'),
    (error) => error,
  );

describe('calls() and nextCall()', () => {
  it('has a call by the time its caller has the answer', async () => {
    const namespace = await newNamespace();
    const { proxy, api } = await sandboxProxy();
    const before = Date.now();
    await api.create(`${configMaps(namespace)}?fieldManager=me`, configMap('one'));
    const [{ time, durationMs, ...call }] = proxy.calls() as [any];
    expect(call).to.deep.equal({
      id: 1,
      context: 'c-m-east',
      verb: 'create',
      group: '',
      version: 'v1',
      resource: 'configmaps',
      subresource: '',
      namespace,
      name: 'one',
      method: 'POST',
      path: configMaps(namespace),
      query: 'fieldManager=me',
      dryRun: false,
      status: 201,
      error: '',
      caller: 'test-client',
      cached: false,
    });
    expect(Date.parse(time)).to.be.within(before - 5, Date.now());
    expect(durationMs).to.be.above(0);
  });

  it('marks every write as a dry run under the guard, also one that names no object', async () => {
    const { proxy, api } = await sandboxProxy({ dryRun: true });
    await api.delete(configMaps(await newNamespace()));
    expect(proxy.calls()[0]).to.include({ verb: 'deletecollection', dryRun: true });
  });

  it('names a create that was refused, and one whose name was generated', async () => {
    const namespace = await newNamespace();
    const { proxy, api } = await sandboxProxy();
    await api.create(configMaps('no-such-namespace'), configMap('lost'));
    const made = await api.create(configMaps(namespace), { metadata: { generateName: 'some-' } });
    expect(proxy.calls().map(({ name, status }) => [name, status])).to.deep.equal([
      ['lost', 404],
      [made.body.metadata.name, 201],
    ]);
  });

  it('matches by fields or by a function, and refuses a field that would never match', async () => {
    const { proxy, send } = await scripted();
    for (const path of ['/api/v1/pods', '/api/v1/nodes/a', '/api/v1/nodes/b']) await send(path);
    expect(proxy.calls({ verb: 'get', name: 'b' }).map(({ id }) => id)).to.deep.equal([3]);
    expect(proxy.calls(({ id }) => id < 3)).to.have.length(2);
    expect(() => proxy.calls({ kind: 'Pod' } as any)).to.throw('a call has no field "kind"');
    expect(() => proxy.calls({ status: '200' } as any)).to.throw("a call's status is a number");
    for (const match of [{ verb: 'apply' }, { verb: 'post', resource: 'pods' }])
      expect(() => proxy.calls(match)).to.throw('verb');
    for (const match of [409, 'create', null, [{ verb: 'get' }]])
      expect(() => proxy.calls(match as any)).to.throw('is no match for a call');
  });

  it('refuses a context that the proxy does not serve', async () => {
    const { proxy, send } = await scripted();
    await send('/api/v1/pods');
    expect(proxy.calls({ context: 'dev' })).to.have.length(1);
    expect(() => proxy.calls({ context: 'deb' })).to.throw('serves no context "deb"');
    expect(await rejection(proxy.nextCall({ context: 'deb' }))).to.include({
      code: 'INVALID_OPTION',
      hint: 'Give one of dev.',
    });
  });

  it('refuses a time limit that it would pass over', async () => {
    const { proxy } = await scripted();
    for (const options of [{ timeout: 5000 }, 5000])
      expect(await rejection(proxy.nextCall({}, options as any))).to.include({ code: 'INVALID_OPTION' });
  });

  it('keeps the last keepCalls, and can wait with none kept', async () => {
    const few = await scripted(undefined, { keepCalls: 2 });
    for (const name of 'abcde') await few.send(`/api/v1/nodes/${name}`);
    expect(few.proxy.calls().map(({ name }) => name)).to.deep.equal(['d', 'e']);

    const none = await scripted(undefined, { keepCalls: 0 });
    await none.send('/api/v1/nodes/b');
    const next = none.proxy.nextCall({ name: 'b' });
    for (const name of 'ab') await none.send(`/api/v1/nodes/${name}`);
    expect(await next).to.include({ id: 3, name: 'b' });
    expect(none.proxy.calls()).to.deep.equal([]);
  });

  it('gives up at a time-out, an abort, a matcher that throws, and close()', async () => {
    const { proxy, send } = await scripted();
    const late = await rejection(proxy.nextCall({ verb: 'delete' }, { timeoutMs: 1 }));
    expect(late.message).to.equal("no call matched { verb: 'delete' } within 1 ms");

    const stop = new AbortController();
    const aborted = proxy.nextCall({}, { signal: stop.signal });
    stop.abort();
    expect(await rejection(aborted)).to.include({ code: 'ABORTED' });

    const broken = proxy.nextCall(() => expect.fail('my matcher'));
    expect((await send('/api/v1/pods')).status).to.equal(200);
    expect((await rejection(broken)).message).to.equal('my matcher');

    const open = proxy.nextCall();
    await proxy.close();
    expect((await rejection(open)).message).to.include('closed');
    expect(proxy.calls()).to.have.length(1);
  });
});
