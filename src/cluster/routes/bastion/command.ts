import { execFile } from 'node:child_process';
import { isIPv6 } from 'node:net';
import { codeOf, invalidOption, KdevproxyError } from '../../../base/errors.js';

/** What the tunnel depends on. They come first, because ssh keeps the first value of each option. */
const FIXED = [
  // A master connection would outlive us and keep our forwarding.
  'ControlPath=none',
  'ClearAllForwardings=no',
  // A forwarding from the user's config may be taken by a shell that is open on the same host.
  'ExitOnForwardFailure=no',
  'RemoteCommand=none',
  // Why a connection was refused is said at this level.
  'LogLevel=INFO',
];

/** `--bastion-option` can change these. A bastion that stops answering is dropped after about 12 s. */
const DEFAULTS = ['ServerAliveInterval=3', 'ServerAliveCountMax=3', 'ConnectTimeout=10'];

const DESTINATION =
  /^(?:ssh:\/\/)?(?:([^\s'"`$;&|<>(){}]+)@)?(?:\[([^\]]+)\]|([\p{L}\p{N}_.+%-]+))(?::(\d{1,5}))?$/u;

export interface SshCommand {
  /** As the user wrote it. */
  readonly name: string;
  readonly args: readonly string[];
}

/** ssh's arguments for `[user@]host[:port]`, or nothing if it is not that. */
export function destinationArguments(bastion: string): string[] | undefined {
  const bare = bastion.slice(bastion.lastIndexOf('@') + 1);
  const spelled = isIPv6(bare) ? `${bastion.slice(0, -bare.length)}[${bare}]` : bastion;
  const [, user, bracketed, host = bracketed, port] = DESTINATION.exec(spelled) ?? [];
  if (!host || host.startsWith('-') || (bracketed && !isIPv6(bracketed))) return undefined;
  // A colon in the user's name would be a password.
  if (user && /^-|[:\p{Cc}]/u.test(user)) return undefined;
  if (port && (Number(port) < 1 || Number(port) > 65_535)) return undefined;
  return [...(user ? ['-l', user] : []), ...(port ? ['-p', port] : []), '--', host];
}

const asOptions = (options: readonly string[]) => options.flatMap((option) => ['-o', option]);

/** What ssh makes of the arguments and the user's config. It connects to nothing. */
function effectiveConfig(args: readonly string[]): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile('ssh', ['-G', ...args], (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      reject(
        codeOf(error) === 'ENOENT'
          ? new KdevproxyError('COMMAND_NOT_FOUND', '--bastion needs ssh, which was not found', {
              hint: "Install OpenSSH's client.",
            })
          : invalidOption(
              `ssh refuses its settings: ${stderr.replace(/\s+/g, ' ').trim()}`,
              'Check --bastion, --bastion-option and your ssh config.',
            ),
      );
    }).stdin?.end();
  });
}

export async function sshCommand(bastion: string, options: readonly string[]): Promise<SshCommand> {
  const destination = destinationArguments(bastion.trim());
  if (!destination) {
    throw invalidOption(
      '--bastion is not of the form [user@]host[:port]',
      'Write it like me@jump.example:22, or name a Host from your ssh config.',
    );
  }
  const malformed = options.find((option) => !/^[A-Za-z][A-Za-z0-9]*[= ]\P{Cc}+$/u.test(option));
  if (malformed !== undefined) {
    throw invalidOption(
      `--bastion-option "${malformed}" is not of the form KEY=VALUE`,
      'Write it like IdentityFile=~/.ssh/work.',
    );
  }
  const args = [...asOptions([...FIXED, ...options, ...DEFAULTS]), ...destination];
  const config = await effectiveConfig(args);
  const corrections = [
    // Trusting a new host is not a question to answer in passing. A config that decides it is respected.
    ...(/^stricthostkeychecking ask$/m.test(config) ? ['StrictHostKeyChecking=yes'] : []),
    // Older versions do not know this option, so it is given only where it is needed.
    ...(/^forkafterauthentication yes$/m.test(config) ? ['ForkAfterAuthentication=no'] : []),
  ];
  return { name: bastion, args: [...asOptions(corrections), ...args] };
}
