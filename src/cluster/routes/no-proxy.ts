import { BlockList, isIP } from 'node:net';
import { domainToASCII } from 'node:url';
import type { Address } from '../../base/address.js';

const familyOf = (ip: string) => (isIP(ip) === 4 ? 'ipv4' : 'ipv6');

function isInRange(host: string, network: string, bits?: number): boolean {
  const most = isIP(network) === 4 ? 32 : 128;
  if (!isIP(host) || !isIP(network) || (bits ?? most) > most) return false;
  const range = new BlockList();
  range.addSubnet(network, bits ?? most, familyOf(network));
  return range.check(host, familyOf(host));
}

function matches(entry: string, { host, port }: Address): boolean {
  if (entry === '*') return true;
  const [, network, bits] = /^(.+)\/(\d{1,3})$/.exec(entry) ?? [];
  if (network) return isInRange(host, network, Number(bits));

  const [, bracketed, plain, wantedPort] = /^(?:\[(.+)\]|([^:]*)):([^:]*)$/.exec(entry) ?? [];
  const name = bracketed ?? plain ?? entry;
  if (!name || (wantedPort && wantedPort !== String(port))) return false;
  if (isIP(name) || isIP(host)) return isInRange(host, name);

  const domain = name
    .replace(/^\*(?=\.)/, '')
    .replace(/[^.]*[^\0-\x7f][^.]*/g, (label) => domainToASCII(label) || label);
  // A leading dot leaves out the domain itself.
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

/** Go's rules for `NO_PROXY`. Loopback never goes through a proxy from the environment. */
export function isExempt(address: Address, noProxy: string): boolean {
  const { host } = address;
  if (host === 'localhost' || isInRange(host, '127.0.0.0', 8) || isInRange(host, '::1')) return true;
  return noProxy.split(',').some((entry) => matches(entry.trim().toLowerCase(), address));
}
