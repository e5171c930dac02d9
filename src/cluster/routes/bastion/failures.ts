import { KdevproxyError } from '../../../base/errors.js';

/** With lax checking ssh carries on after this warning, but without any forwarding. */
export const HOST_KEY_CHANGED = /REMOTE HOST IDENTIFICATION HAS CHANGED|REVOKED HOST KEY/;

/** The error for a login that ended with `lines` on ssh's stderr. */
export function loginFailure(
  bastion: string,
  lines: readonly string[],
  couldPrompt: boolean,
): KdevproxyError {
  const all = lines.join('\n');
  const said = lines.slice(-2).join(' ') || 'ssh ended without a word';
  if (HOST_KEY_CHANGED.test(all)) {
    return new KdevproxyError('UNTRUSTED', `the host key of the bastion ${bastion} has changed`, {
      hint: 'Someone may be intercepting the connection. If its administrator confirms the new key, remove the old one with `ssh-keygen -R HOST` and log in once with ssh.',
    });
  }
  if (/Host key verification failed/.test(all)) {
    return new KdevproxyError('UNTRUSTED', `the host key of the bastion ${bastion} is not known`, {
      hint: 'Log in once with ssh to check and save it, or pass --bastion-option StrictHostKeyChecking=accept-new.',
    });
  }
  if (/Permission denied \(|Too many authentication failures/.test(all)) {
    const noPrompt = couldPrompt ? '' : 'ssh cannot ask for a password or passphrase here. ';
    return new KdevproxyError('LOGIN_FAILED', `the bastion ${bastion} refused the login: ${said}`, {
      hint: `${noPrompt}Check the user name, and add your key with ssh-add or --bastion-option IdentityFile=FILE.`,
    });
  }
  return new KdevproxyError('UNREACHABLE', `cannot reach the bastion ${bastion}: ${said}`, {
    hint: 'Check your network or VPN, and that plain ssh reaches it.',
  });
}
