import { join } from 'node:path';
import { expect } from 'chai';
import { waitAtMost } from '../../../src/base/waiting.js';
import { tempFolder } from '../../support/cleanup.js';
import { ROOT, start } from '../../support/processes.js';
import { needProgram } from '../../support/programs.js';
import { needNamespaces } from './support.js';

/** A laptop with an address of each family. It plays the whole outside world itself, and has no way out. */
const LAPTOP = `
PATH=$PATH:/usr/sbin
ip -batch - <<END
link set lo up
link add lan type veth peer name router
link set router up
link set lan up
address add 192.0.2.10/24 dev lan
address add 2001:db8:1::10/64 dev lan nodad
route add local 203.0.113.0/24 dev lo
route add local 172.30.0.0/16 dev lo
route add local 2001:db8:2::/64 dev lo
END
echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start
echo 1 > /proc/sys/net/ipv6/ip_nonlocal_bind
mount --bind "$0" /etc/resolv.conf
exec unshare --map-user=1000 --map-group=1000 "$@"
`;

describe('--cluster-network, for an ordinary user on a laptop that the test makes', () => {
  it('passes the cases of on-laptop.ts', async function () {
    this.timeout(400_000);
    needNamespaces(this);
    for (const name of ['kube-controller-manager', 'redis-server', 'redis-cli', 'bwrap'])
      needProgram(this, name);
    const resolver = join(
      tempFolder({ resolver: 'nameserver 203.0.113.53\nsearch office.test\n' }),
      'resolver',
    );
    const mocha = [process.execPath, 'node_modules/mocha/bin/mocha.js', 'test/features/network/on-laptop.ts'];
    const laptop = ['--map-root-user', '--net', '--mount', 'sh', '-ec', LAPTOP, resolver];
    const cases = start('unshare', [...laptop, ...mocha], { cwd: ROOT, input: '' });
    // Unlike mocha's own limit, this one shows how far the cases came.
    await waitAtMost(360_000, cases.done);
    expect(cases.child.exitCode, cases.seen.output).to.equal(0);
    expect(cases.seen.output).to.match(/\d\d passing/);
  });
});
