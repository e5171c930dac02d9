import { expect } from 'chai';
import * as fc from 'fast-check';
import { explain, KdevproxyError } from '../../../src/base/errors.js';
import { parseDuration } from '../../../src/base/options/duration.js';
import { Secret } from '../../../src/base/secret.js';
import { destinationArguments } from '../../../src/cluster/routes/bastion/command.js';
import { loginFailure } from '../../../src/cluster/routes/bastion/failures.js';
import { isExempt } from '../../../src/cluster/routes/no-proxy.js';
import { chooseProxy } from '../../../src/cluster/routes/proxy-choice.js';

const seeded = { seed: 3, numRuns: 500 };
const server = new URL('https://api.example.test');

describe('NO_PROXY', () => {
  const CASES: [noProxy: string, exempt: string[], proxied: string[]][] = [
    ['', ['localhost', '127.9.9.9', '::1'], ['a.test', 'localhost.test', '10.0.0.1']],
    ['x, *', ['a.test', '10.0.0.1'], []],
    [' Corp.TEST ', ['corp.test', 'a.b.corp.test'], ['mycorp.test', 'corp.test.org']],
    ['.corp.test,*.lab.test', ['a.corp.test', 'a.lab.test'], ['corp.test', 'lab.test']],
    ['a.test:443,b.test:6443', ['a.test'], ['b.test']],
    ['10.1.2.3/16,fd00::/8', ['10.1.200.1', 'fd12::1'], ['10.2.0.1', 'fe80::1', 'a.test']],
    [
      '10.0.0.1,10.0.0.2:80,[fd00::1]:443,fd00:0::2',
      ['10.0.0.1', 'fd00::1', 'fd00::2'],
      ['10.0.0.2', '10.0.0.11'],
    ],
    ['bücher.test', ['xn--bcher-kva.test'], []],
    ['10.0.0.0/99,:443,,a.test b.test', [], ['10.0.0.1', 'a.test']],
  ];
  for (const [noProxy, exempt, proxied] of CASES) {
    it(`"${noProxy}"`, () => {
      expect([...exempt, ...proxied].filter((host) => isExempt({ host, port: 443 }, noProxy))).to.deep.equal(
        exempt,
      );
    });
  }

  it('finds an entry among any others', () => {
    const host = fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6());
    fc.assert(
      fc.property(host, fc.string(), (name, junk) => isExempt({ host: name, port: 1 }, `${junk},${name}`)),
      seeded,
    );
  });
});

describe('the choice of a proxy', () => {
  it('prefers the flag, then the field, then the upper-case variable of the scheme', () => {
    const env = { HTTPS_PROXY: 'upper:1', https_proxy: 'lower:1', HTTP_PROXY: 'plain:1' };
    const field = new Secret('socks5://field');
    expect(chooseProxy(server, { flag: 'https://flag', field, env })).to.include({ host: 'flag', port: 443 });
    expect(chooseProxy(server, { field, env: { ...env, NO_PROXY: '*' } })).to.include({
      host: 'field',
      port: 1080,
    });
    expect(chooseProxy(server, { env })).to.include({ host: 'upper', scheme: 'http' });
    expect(chooseProxy(server, { env: { ...env, HTTPS_PROXY: '' } })).to.include({ host: 'lower' });
    expect(chooseProxy(new URL('http://a.test'), { env })).to.include({ host: 'plain' });
    expect(chooseProxy(server, { env: { ...env, no_proxy: 'example.test' } })).to.equal(undefined);
  });

  it('reads any encoded password, and never shows one that is not encoded', () => {
    fc.assert(
      fc.property(fc.string({ unit: 'grapheme' }), (rest) => {
        const password = `hunter2${rest}`;
        const choose = (spelled: string) =>
          chooseProxy(server, { flag: `http://me:${spelled}@proxy:1`, env: {} })!;
        expect(choose(encodeURIComponent(password)).login!.password.reveal()).to.equal(password);
        let shown: string;
        try {
          shown = JSON.stringify(choose(password));
        } catch (error) {
          expect(error).to.be.instanceOf(KdevproxyError);
          shown = explain(error);
        }
        expect(shown).not.to.include('hunter2');
      }),
      seeded,
    );
  });
});

describe("a bastion's address", () => {
  it('has a user, a port and IPv6 in the usual spellings', () => {
    const spellings = [
      'jump',
      'a@corp@jump:2222',
      'me@[fd00::1]:22',
      'fd00::1',
      'ssh://jump:22',
      'jump:0',
      'me:pw@jump',
      'a b',
    ];
    expect(spellings.map((text) => destinationArguments(text)?.join(' '))).to.deep.equal([
      '-- jump',
      '-l a@corp -p 2222 -- jump',
      '-l me -p 22 -- fd00::1',
      '-- fd00::1',
      '-p 22 -- jump',
      undefined,
      undefined,
      undefined,
    ]);
  });

  it('never becomes an option or shell syntax', () => {
    const text = fc.string({ unit: fc.constantFrom('a', '-', '@', ':', '1', ' ', '$', ';', '[', ']', '`') });
    fc.assert(
      fc.property(text, (bastion) =>
        (destinationArguments(bastion) ?? []).every((part) => /^(-l|-p|--|[^-\s$;`][^\s$;`]*)$/.test(part)),
      ),
      seeded,
    );
  });
});

describe("ssh's last words", () => {
  it('are recognised among any banner', () => {
    const verdicts = fc.constantFrom(
      ['Host key verification failed.', 'UNTRUSTED'],
      ['@ WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED! @', 'UNTRUSTED'],
      ['me@jump: Permission denied (publickey).', 'LOGIN_FAILED'],
      ['ssh: connect to host jump port 22: Connection refused', 'UNREACHABLE'],
    );
    fc.assert(
      fc.property(fc.array(fc.string()), verdicts, fc.array(fc.string()), (before, [line, code], after) => {
        expect(loginFailure('jump', [...before, line, ...after], false).code).to.equal(code);
      }),
      seeded,
    );
  });
});

describe('a Go duration', () => {
  it('adds up its terms, and is nothing with anything else in it', () => {
    fc.assert(
      fc.property(
        fc.nat(99),
        fc.nat(99),
        fc.nat(999),
        fc.constantFrom(' ', 'x', '5', '-'),
        (m, s, ms, junk) => {
          expect(parseDuration(`${m}m${s}.5s${ms}ms`)).to.equal(m * 60_000 + s * 1000 + 500 + ms);
          expect(parseDuration(`${m}m${junk}`)).to.equal(undefined);
        },
      ),
      seeded,
    );
    expect(['0', '-1s', '', 's'].map(parseDuration)).to.deep.equal([0, -1000, undefined, undefined]);
  });
});
