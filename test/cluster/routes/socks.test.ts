import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { explain } from '../../../src/base/errors.js';
import { Secret } from '../../../src/base/secret.js';
import { addressOf } from '../../../src/cluster/routes/dial.js';
import { socksHandshake } from '../../../src/cluster/routes/socks.js';
import { afterTest } from '../../support/cleanup.js';
import { listenForTest } from '../../support/far-end.js';

const GRANTED = '05000001000000000000';

/** A server that gives each answer byte by byte, and then echoes. All is in hex. */
async function handshake(url: string, answers: readonly string[], password?: string) {
  const asked: string[] = [];
  const server = createServer({ noDelay: true }, (near) => {
    const answer = async (chunk: Buffer) => {
      const bytes = answers[asked.length];
      if (!bytes) return void near.write(chunk);
      asked.push(chunk.toString('hex'));
      for (const byte of Buffer.from(bytes, 'hex')) await sleep(1, near.write(Buffer.of(byte)));
    };
    near.on('error', () => {}).on('data', (chunk) => void answer(chunk));
  });
  const socket = connect(await listenForTest(server), '127.0.0.1');
  afterTest(() => socket.destroy());
  const login = password ? { user: 'me', password: new Secret(password) } : undefined;
  await socksHandshake(socket, addressOf(new URL(url)), login);
  socket.write('echo');
  expect(String(await once(socket, 'data'))).to.equal('echo');
  return asked;
}

describe('the SOCKS5 handshake', () => {
  for (const [host, address] of Object.entries({
    'a.test': '0306612e74657374',
    '10.0.0.255': '010a0000ff',
    '[::1]': `04${'0'.repeat(31)}1`,
    '[fd00::]': `04fd${'0'.repeat(30)}`,
    '[fd00:a::b:1c]': '04fd00000a0000000000000000000b001c',
    '[1:2:3:4:5:6:7:8]': '0400010002000300040005000600070008',
    '[::ffff:10.0.0.1]': '0400000000000000000000ffff0a000001',
  })) {
    it(`asks for ${host}`, async () => {
      const asked = await handshake(`https://${host}:6443`, ['0500', GRANTED]);
      expect(asked).to.eql(['050100', `050100${address}192b`]);
    });
  }

  it('logs in, and reads a reply with any type of address to its end', async () => {
    for (const reply of [GRANTED, '0500000301610000', `05000004${'00'.repeat(18)}`]) {
      const asked = await handshake('https://a.test', ['0502', '0100', reply], 'é');
      expect(asked.slice(0, 2)).to.eql(['05020002', '01026d6502c3a9']);
    }
  });

  for (const [reason, answers, password] of [
    ['does not speak SOCKS5', ['48545450']],
    ['authentication failed', ['05ff']],
    ['authentication failed', ['0502', '0101'], 'wrong'],
    ['more than 255 bytes', ['0502'], 'x'.repeat(256)],
    ['connection refused', ['0500', '05050001000000000000']],
    ['reports a failure', ['0500', '05010001000000000000']],
  ] as const) {
    it(`says: ${reason}`, async () =>
      expect(await handshake('https://a.test', answers, password).catch(explain)).to.include(reason));
  }
});
