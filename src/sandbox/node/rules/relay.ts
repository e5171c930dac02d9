import { shellQuoted } from '../../../base/logger.js';
import { RELAY_LABEL, relayScriptPath, TUNNEL_PORT } from '../../../pod/relay/contract.js';
import type { Subject } from './matching.js';
import type { CheckedRule } from './rules.js';

let rule: CheckedRule | undefined;

/**
 * The one built-in rule, which lets a sandbox be the remote cluster of `--intercept`. It starts our own copy of the
 * relay, whatever the Pod's command says. A port gets a variable only if the Pod declares it or the command names it.
 */
export function relayRuleFor({ labels }: Subject): CheckedRule | undefined {
  if (!labels?.[RELAY_LABEL]) return undefined;
  const command = [process.execPath, relayScriptPath()].map(shellQuoted).join(' ');
  return (rule ??= { name: 'the relay', exec: [], run: `exec ${command} # $KDEVPROXY_PORT_${TUNNEL_PORT}` });
}
