import { invalidOption } from '../base/errors.js';
import { isMapping } from '../base/mapping.js';
import { SEAT_OPTIONS } from '../features/seat.js';
import type { Proxy, ProxyOptions } from './api.js';
import type { PreparedProxy } from './open.js';
import { namesIn, optionsIn } from './options.js';
import type { RunOptions } from './run-options.js';

/** In the library, `sandbox` may also be one that runs already. */
export type InLibrary<Options> = Omit<Options, 'sandbox'> & {
  /** `true` starts one. A sandbox from `startSandbox` is used, and stays open afterwards. */
  readonly sandbox?: boolean | { readonly kubeconfigPath: string } | undefined;
};

export type LibraryProxyOptions = InLibrary<ProxyOptions>;
export type LibraryRunOptions = InLibrary<RunOptions>;

const firstGiven = (options: object, isMeant: (name: string) => boolean) =>
  Object.entries(options).find(([name, value]) => value !== undefined && isMeant(name))?.[0];

/** The `pods` rules of each sandbox that this process runs. A proxy to it needs them for the cluster's network. @internal */
export const podRules = new WeakMap<object, ProxyOptions['pods']>();

/** Takes a sandbox that runs already out of the options. @internal */
export function separateSandbox<Options extends InLibrary<object>>({ sandbox, ...rest }: Options) {
  // A wrong value is left for the check of the options.
  if (typeof sandbox !== 'object' || !isMapping(sandbox))
    return { options: { ...rest, sandbox }, sharedSandbox: undefined };
  if (typeof sandbox.kubeconfigPath !== 'string')
    throw invalidOption(
      'the option "sandbox" has a wrong value',
      'Give true, or a sandbox from startSandbox().',
    );
  const tooLate = firstGiven(rest, (name) => name in optionsIn('Sandbox'));
  if (tooLate)
    throw invalidOption(
      `the option "${tooLate}" cannot change a sandbox that runs`,
      'Give it to startSandbox.',
    );
  const options = { ...rest, sandbox: true, pods: podRules.get(sandbox) };
  return { options, sharedSandbox: sandbox.kubeconfigPath };
}

const preparedForms = new WeakMap<Proxy, PreparedProxy>();

/** Lets operators be started behind this proxy, while it is open. @internal */
export function offerSeats(proxy: Proxy, prepared: PreparedProxy): void {
  preparedForms.set(proxy, prepared);
  prepared.seat.run.cleanup.defer(() => preparedForms.delete(proxy));
}

/** The insides of a proxy that was given as an option, beside these others. @internal */
export function preparedFormOf(proxy: Proxy, others: object): PreparedProxy {
  const prepared = preparedForms.get(proxy);
  if (!prepared)
    throw invalidOption('the option "proxy" has a wrong value', 'Give an open proxy from startProxy().');
  const own = [...namesIn('Runner', 'Environment'), ...SEAT_OPTIONS, 'logger', 'signal'];
  const tooLate = firstGiven(others, (name) => !own.includes(name));
  if (!tooLate) return prepared;
  throw invalidOption(`the option "${tooLate}" cannot change a proxy that runs`, 'Give it to startProxy.');
}
