import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { abortedError } from '../../../base/errors.js';
import { ignore } from '../../../base/ignore.js';
import { makeTemporaryFolder } from '../../../base/processes/own-folders.js';
import { poll } from '../../../base/waiting.js';
import type { SshCommand } from './command.js';
import { HOST_KEY_CHANGED, loginFailure } from './failures.js';

/**
 * To prompt, ssh has to be in our process group, where no group kill can single it out and Ctrl-C reaches
 * it. So a shell starts it deaf to Ctrl-C, and ends it when our end of stdin closes, even after SIGKILL.
 * ssh ends its ProxyCommand with SIGHUP, but not when it is killed while logging in, so `end` sees to jumps.
 * `wait` is silenced because its word on a killed ssh, with nobody left to read it, would end the shell.
 */
const SUPERVISOR = `
trap '' INT QUIT HUP
folder=$1; shift
exec 3<&0
end() {
  set -- $1 $(pgrep -x -P $1 ssh)
  kill $1; kill -s CONT $1; shift
  for jump; do end $jump; done
}
(trap - HUP; exec ssh "$@") </dev/null 3<&- & pid=$!
{ read -r _ <&3; trap '' TERM; end $pid; } >/dev/null 2>&1 & guard=$!
wait $pid 2>/dev/null
kill $guard 2>/dev/null
command -p rm -rf -- "$folder"
`;

const LOOK_EVERY_MS = 15;
/** Long enough to touch a security key or approve a push message. */
const UNATTENDED_LOGIN_MS = 60_000;
/** A login that takes longer is waiting for the user, who needs to see what ssh says. */
const QUIET_LOGIN_MS = 2000;
const LINES_KEPT = 40;

export interface TunnelSettings {
  readonly mayPrompt: boolean;
  readonly signal: AbortSignal;
  readonly show: (line: string) => void;
}

/** One run of ssh that is logged in and serves SOCKS5 on a socket that only this user can open. */
export interface Tunnel {
  readonly socketPath: string;
  /** The latest lines of ssh's stderr. */
  readonly lines: readonly string[];
  readonly ended: Promise<void>;
  stop(): Promise<void>;
}

/** A socket's path is limited to about 100 bytes, and ssh gives meaning to several characters in it. */
const socketHome = () => (/^[\w./-]{1,70}$/.test(tmpdir()) ? tmpdir() : '/tmp');

function spawnSsh(command: SshCommand, mayPrompt: boolean): Tunnel {
  const folder = makeTemporaryFolder('ssh-', socketHome());
  const socketPath = join(folder, 'socks');
  // Without a terminal ssh would try empty passwords, unless it has a program to ask.
  const batch = mayPrompt || process.env['SSH_ASKPASS'] ? [] : ['-o', 'BatchMode=yes'];
  const args = ['-N', '-T', '-D', socketPath, ...batch, ...command.args];
  const shell = spawn('/bin/sh', ['-c', SUPERVISOR, 'kdevproxy-bastion', folder, ...args], {
    detached: !mayPrompt,
    stdio: ['pipe', 'ignore', 'pipe'],
  });
  const lines: string[] = [];
  const remember = (line: string) => {
    if (line && lines.push(line) > LINES_KEPT) lines.shift();
  };
  const ended = new Promise<void>((resolve) => {
    shell.on('close', () => resolve()).on('error', (error) => resolve(remember(error.message)));
    // A ProxyCommand can hold stderr open after ssh has gone.
    shell.on('exit', () => setTimeout(() => setImmediate(() => shell.stderr.destroy()), 200).unref());
  }).then(() => rm(folder, { recursive: true, force: true }).catch(ignore));
  // The pipes are missing when the system has no file descriptor left.
  shell.stdin?.on('error', ignore);
  if (shell.stderr) createInterface(shell.stderr).on('line', (line) => remember(line.trim().slice(0, 500)));
  const stop = () => {
    shell.stdin?.end();
    return ended;
  };
  return { socketPath, lines, ended, stop };
}

/** Resolves once ssh has logged in, which is when it makes the socket. */
export async function openTunnel(
  command: SshCommand,
  { mayPrompt, signal, show }: TunnelSettings,
): Promise<Tunnel> {
  if (signal.aborted) throw abortedError(signal);
  const tunnel = spawnSsh(command, mayPrompt);
  const { lines } = tunnel;
  const startedAt = performance.now();
  let hasEnded = false;
  void tunnel.ended.then(() => (hasEnded = true));

  let shown = 0;
  function isLoggedIn(): boolean {
    if (existsSync(tunnel.socketPath)) return true;
    if (hasEnded || lines.some((line) => HOST_KEY_CHANGED.test(line)))
      throw loginFailure(command.name, lines, mayPrompt);
    if (performance.now() - startedAt > QUIET_LOGIN_MS)
      for (; shown < lines.length; shown++) show(lines[shown]!);
    return false;
  }

  try {
    const timeoutMs = mayPrompt ? Infinity : UNATTENDED_LOGIN_MS;
    if (await poll(isLoggedIn, { pauseMs: LOOK_EVERY_MS, timeoutMs, signal })) return tunnel;
    throw loginFailure(command.name, [`the login did not finish within ${timeoutMs / 1000} s`], mayPrompt);
  } catch (error) {
    await tunnel.stop();
    throw error;
  }
}
