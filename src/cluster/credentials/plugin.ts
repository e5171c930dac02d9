import { stripVTControlCharacters } from 'node:util';
import { codeOf, KdevproxyError } from '../../base/errors.js';
import { systemReason } from '../../base/files/text.js';
import type { ExecPlugin, Remote } from '../kubeconfig/remote.js';
import type { Credential, LoginSurroundings } from './credential.js';
import { execInfo, parseExecCredential } from './exec-credential.js';
import { type PluginCall, runPlugin } from './plugin-process.js';
import type { SavedLogin } from './saved-login.js';

const SENSITIVE_NAME = /token|secret|passw|key/i;

const oneLine = (text: string) => stripVTControlCharacters(text).replace(/\s+/g, ' ').trim();

/** A plugin that fails may echo its settings, and its words end up in a log and in a `Status`. */
function withoutSecrets(line: string, { env, args }: ExecPlugin): string {
  const settings = Object.entries(env).map(([name, value]) => [name, value.reveal()]);
  args.forEach((argument, index) => {
    const [, flag = '', value] = /^(--?[\w-]+)(?:=(.*))?$/s.exec(argument.reveal()) ?? [];
    settings.push([flag, value ?? args[index + 1]?.reveal() ?? '']);
  });
  return settings
    .filter(([name = '']) => SENSITIVE_NAME.test(name))
    .flatMap(([, value = '']) => value.split(/[\r\n]/).map(oneLine))
    .filter((secret) => secret.length >= 6)
    .reduce((rest, secret) => rest.replaceAll(secret, '[redacted]'), oneLine(line));
}

function howToLogIn({ source }: Remote, couldPrompt: boolean): string {
  const kubectl = `\`kubectl version\` with the context "${source.context ?? ''}"`;
  return couldPrompt
    ? `Try again, or see whether ${kubectl} can log in.`
    : `It cannot prompt here. Log in from another terminal, for example by running ${kubectl}, and try again.`;
}

function cannotStart({ command, installHint }: ExecPlugin, cause: unknown): KdevproxyError {
  if (cause instanceof KdevproxyError) return cause;
  const missing = codeOf(cause) === 'ENOENT';
  // Node's error lists the arguments, so it is not kept as the cause.
  const reason = codeOf(cause)?.startsWith('ERR_')
    ? 'its settings have a NUL character'
    : systemReason(cause);
  return new KdevproxyError(
    'LOGIN_FAILED',
    `the login plugin ${command} ${missing ? 'was not found' : `cannot be started: ${reason}`}`,
    {
      hint:
        (missing && oneLine(installHint ?? '')) ||
        'Install it, and check that it is executable and on your PATH.',
    },
  );
}

async function ask(
  plugin: ExecPlugin,
  { remote, authorities }: SavedLogin,
  { terminal, logger, signal }: LoginSurroundings,
  access: PluginCall['access'],
): Promise<Credential> {
  const { command, apiVersion } = plugin;
  const failed = (problem: string, hint = howToLogIn(remote, access !== 'none')) =>
    new KdevproxyError('LOGIN_FAILED', `the login plugin ${command} ${problem}`, { hint });
  if (plugin.interactiveMode === 'Always' && access !== 'prompt') {
    throw failed(
      'needs a terminal (interactiveMode: Always), and none is free',
      'Log in by starting kdevproxy in a terminal. Beside a one-off command, use `kdevproxy serve` in another one.',
    );
  }
  const { stdout, stderrTail, failure } = await runPlugin({
    command,
    args: plugin.args.map((argument) => argument.reveal()),
    env: {
      ...process.env,
      ...Object.fromEntries(Object.entries(plugin.env).map(([name, value]) => [name, value.reveal()])),
      KUBERNETES_EXEC_INFO: execInfo(plugin, remote, authorities, access === 'prompt'),
    },
    access,
    redact: (line) => withoutSecrets(line, plugin),
    // This is how a plugin shows the address to open in a browser.
    onStderrLine: (line) => terminal && logger.info(`${command}: ${line}`),
    signal,
  }).catch((cause: unknown) => Promise.reject(cannotStart(plugin, cause)));

  const said = stderrTail && `: ${stderrTail}`;
  if (failure) throw failed(failure + said);
  const credential = parseExecCredential(stdout, apiVersion);
  if (typeof credential !== 'string') return credential;
  throw failed(credential + said, "Check the plugin's version and its settings in the kubeconfig.");
}

/** Runs an exec plugin once, on the terminal if it may prompt and the terminal is free. */
export function askPlugin(
  plugin: ExecPlugin,
  saved: SavedLogin,
  surroundings: LoginSurroundings,
): Promise<Credential> {
  const { terminal } = surroundings;
  const run = (access: PluginCall['access']) => ask(plugin, saved, surroundings, access);
  if (!terminal?.canPrompt) return run('none');
  if (plugin.interactiveMode === 'Never') return run('terminal');
  // A command can have taken the terminal while we waited for our turn.
  return terminal.lend(() => run(terminal.canPrompt ? 'prompt' : 'none'));
}
