import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { afterTest, tempFolder } from './cleanup.js';
import { eventually, listenForTest } from './far-end.js';
import { sparePort } from './ports.js';
import { start } from './processes.js';
import { needProgram } from './programs.js';

const accepts = (port: number) => {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect').then(
    () => socket.destroy(),
    () => false,
  );
};

/** Both proxies want the user `me` with the password `p-w.1`. */
export async function startTinyproxy(test: Mocha.Context) {
  const port = await sparePort();
  const folder = tempFolder({ conf: `Port ${port}\nListen 127.0.0.1\nBasicAuth me p-w.1\nMaxClients 200\n` });
  start(needProgram(test, 'tinyproxy'), ['-d', '-c', join(folder, 'conf')]);
  await eventually(() => accepts(port));
  return port;
}

export async function startMicrosocks(test: Mocha.Context) {
  const port = await sparePort();
  const program = start(needProgram(test, 'microsocks'), [
    '-i',
    '127.0.0.1',
    '-p',
    `${port}`,
    '-u',
    'me',
    '-P',
    'p-w.1',
  ]);
  await eventually(() => accepts(port));
  return { port, program };
}

/** OpenSSH's server behind a relay that a test can cut or silence. ssh is kept away from the user's own files. */
export async function startBastion(test: Mocha.Context, { passphrase = '', settings = '' } = {}) {
  const [sshd, keygen] = [
    needProgram(test, 'sshd'),
    needProgram(test, 'ssh-keygen'),
    needProgram(test, 'ssh'),
  ];
  const folder = tempFolder();
  const file = (name: string) => join(folder, name);
  for (const name of ['host', 'user', 'other']) {
    execFileSync(keygen, [
      '-q',
      '-t',
      'ed25519',
      '-a',
      '1',
      '-N',
      name === 'user' ? passphrase : '',
      '-f',
      file(name),
    ]);
  }
  // Started by root, Debian's sshd insists on this folder, which only its service creates.
  if (userInfo().uid === 0 && process.platform === 'linux') mkdirSync('/run/sshd', { recursive: true });
  const serverPort = await sparePort();
  writeFileSync(
    file('sshd_config'),
    `ListenAddress 127.0.0.1:${serverPort}\nHostKey ${file('host')}\nAuthorizedKeysFile ${file('user.pub')}\n` +
      `PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n${settings}\n`,
  );
  const server = start(sshd, ['-D', '-e', '-f', file('sshd_config')]);
  await server.waitFor(/Server listening/);

  const links = new Set<{ cut(): void; silence(): void }>();
  const cut = () => links.forEach((link) => link.cut());
  const relay = createServer((near) => {
    const far = connect(serverPort, '127.0.0.1').on('error', () => {});
    const link = {
      cut: () => [near, far].forEach((socket) => socket.destroy()),
      silence: () => near.unpipe(far).resume() && far.unpipe(near),
    };
    links.add(link);
    near
      .on('close', () => links.delete(link) && link.cut())
      .pipe(far)
      .pipe(near);
  });
  const port = await listenForTest(relay);
  // sshd's children hold its output open for as long as their connections last.
  afterTest(cut);
  const trust = (key: string) =>
    writeFileSync(
      file('known_hosts'),
      key && `[127.0.0.1]:${port} ${readFileSync(file(`${key}.pub`), 'utf8')}`,
    );
  trust('host');

  const bastion = `${userInfo().username}@127.0.0.1:${port}`;
  const bastionOption = [
    `IdentityFile=${file('user')}`,
    `UserKnownHostsFile=${file('known_hosts')}`,
    'IdentitiesOnly=yes',
    'IdentityAgent=none',
  ];
  return {
    options: { bastion, bastionOption },
    flags: ['--bastion', bastion, ...bastionOption.flatMap((option) => ['--bastion-option', option])],
    file,
    /** Which key ssh expects of the server: `host`, `other` or none. */
    trust,
    cut,
    silence: () => links.forEach((link) => link.silence()),
    logins: () => server.seen.stderr.match(/Accepted publickey/g)?.length ?? 0,
    /** The ssh processes for this bastion, and the shells that watch over them. */
    processes: () =>
      execFileSync('ps', ['-Aww', '-o', 'pid=,args='], { encoding: 'utf8' })
        .split('\n')
        .filter((line) => line.includes(file('known_hosts')) && line.includes('kdevproxy-ssh-'))
        .map((line) => ({ pid: Number.parseInt(line), isSsh: /^\s*\d+ ssh /.test(line) })),
  };
}
