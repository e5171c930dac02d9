import { expect } from 'chai';
import { poll } from '../../src/base/waiting.js';

describe('poll', () => {
  it('gives the first result that is truthy', async () => {
    const results = [undefined, false, 'ready', 'later'] as const;
    expect(await poll((tries) => results[tries], { pauseMs: 1 })).to.equal('ready');
  });

  it('tries once even with no time, and then gives nothing', async () => {
    let calls = 0;
    expect(await poll(() => ++calls > 1, { pauseMs: 1, timeoutMs: 0 })).to.equal(undefined);
    expect(calls).to.equal(1);
  });

  it('doubles its pauses', async () => {
    const startedAt = performance.now();
    await poll((tries) => tries === 4, { pauseMs: 4, maxPauseMs: 16 });
    expect(performance.now() - startedAt).to.be.above(40);
  });

  it('stops within a pause when the signal aborts', async () => {
    const stop = new AbortController();
    const polling = poll(() => void setImmediate(() => stop.abort()), { pauseMs: 1e6, signal: stop.signal });
    expect(await polling.catch((error: unknown) => error)).to.include({ code: 'ABORTED' });
  });

  it('passes on what an attempt throws', async () => {
    const failure = new Error('no');
    const polling = poll(() => Promise.reject(failure), { pauseMs: 1 });
    expect(await polling.catch((error: unknown) => error)).to.equal(failure);
  });
});
