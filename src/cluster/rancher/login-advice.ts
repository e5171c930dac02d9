import { parse } from 'node:path';
import type { ExecPlugin, Remote } from '../kubeconfig/remote.js';

function pluginAdvice({ command, args }: ExecPlugin): string {
  const words = args.map((argument) => argument.reveal());
  // It may be the command itself, or stand behind a wrapper such as `mise exec`.
  const isRancherCli = [command, ...words].some((word) => parse(word).name === 'rancher');
  if (!isRancherCli || !words.includes('token')) {
    return `The token comes from the plugin ${command}: clear what that has cached, and log in again.`;
  }
  const hasOwnFolder = words.some((word) => /^(-c|--config)(=|$)/.test(word));
  const where = hasOwnFolder ? " with the kubeconfig's --config" : '';
  return `\`rancher token\` repeats it from its cache: run \`rancher token delete all\`${where}, and it logs you in anew.`;
}

/** The step that replaces a refused token, which depends on where the token came from. */
export function loginAdvice({ login, source }: Remote, service: 'Rancher' | 'the cluster'): string {
  if (source.overrides.token) return `Log in to ${service} again and give the new token to --token.`;
  if (login.plugin) return pluginAdvice(login.plugin);
  const place = login.tokenFile ? `token in ${login.tokenFile}` : 'kubeconfig over the old one';
  return `Log in to ${service} again and save the new ${place}; a running proxy picks it up.`;
}
