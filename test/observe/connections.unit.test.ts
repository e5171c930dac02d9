import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { expect } from 'chai';
import { Connections } from '../../src/observe/page/connections.js';

describe("the page's connections", () => {
  it('keep the open ones and the failures through a flood, and a bounded number of the rest', async () => {
    const connections = new Connections();
    function add(destination: string) {
      const stream = Object.assign(new PassThrough(), { bytesRead: 1, bytesWritten: 2 });
      connections.add({ direction: 'out', destination, stream });
      return stream.on('error', () => {});
    }
    add('open');
    add('lost').destroy(new Error('gone'));
    connections.add({ direction: 'in', destination: 'refused', refusal: 'no' });
    for (let count = 0; count < 5000; count++) await once(add('brief').destroy(), 'close');

    const { count, rows } = connections.list();
    expect([count, rows.length]).to.eql([5003, 63]);
    expect(rows[0]).to.deep.include({ destination: 'open', bytes: { sent: 2, received: 1 } });
    expect(rows[1]).to.include({ id: 5003 });
    expect(rows.slice(-2).map(({ error }) => error)).to.eql(['no', 'gone']);
  });
});
