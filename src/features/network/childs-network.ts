import { isDeepStrictEqual } from 'node:util';
import { explain } from '../../base/errors.js';
import type { Environment } from '../../base/processes/programs.js';
import type { Hooks, Launch, Run } from '../feature.js';
import type { Dialer } from './dialer.js';
import { openHttpProxy } from './http-proxy.js';
import { CLUSTER_DOMAIN } from './names.js';
import { type Namespace, openNamespace } from './namespace/namespace.js';
import type { Admit } from './relay.js';

const inBothCases = (name: string, value: string) => ({ [name]: value, [name.toLowerCase()]: value });

/** Keeps the cluster's names from the user's own proxy. */
function exemptions(env: Environment, namespace: string): Environment {
  const list = env['NO_PROXY'] || env['no_proxy'] || '';
  const hasProxy = Object.keys(env).some((name) => /^(https?|all)_proxy$/i.test(name) && env[name]);
  if (!hasProxy || list.trim() === '*') return {};
  const hosts = [list, '127.0.0.1', 'localhost', '.svc', `.${CLUSTER_DOMAIN}`, `.${namespace}`];
  return inBothCases('NO_PROXY', hosts.filter(Boolean).join(','));
}

/** Gives one child the cluster's network: by a network namespace, or else by the proxy variables. */
export class ChildsNetwork implements Hooks {
  readonly #dialer: () => Dialer;
  readonly #admit: Admit;
  readonly #run: Run;
  readonly #isAskedFor: boolean;
  /** The newest first. The one before it serves the previous launch, which a crash may start again. */
  readonly #opened: { readonly around: readonly string[]; readonly space: Namespace }[] = [];
  #variables: Environment | undefined;
  #namespace: string | undefined;

  constructor(dialer: () => Dialer, admit: Admit, run: Run, isAskedFor: boolean) {
    this.#dialer = dialer;
    this.#admit = admit;
    this.#run = run;
    this.#isAskedFor = isAskedFor;
  }

  /** Short names are looked up in the child's namespace on the first cluster. */
  attach(namespace: string): void {
    if (this.#namespace) return;
    this.#namespace = namespace;
    this.#run.cleanup.defer(() => this.#keepOnly(0));
  }

  /** It must come after every other feature that wraps the child. */
  async beforeLaunch(launch: Launch): Promise<Launch> {
    if (!this.#variables) {
      try {
        const { wrapper } = await this.#spaceInside(launch.wrapper);
        const exempt = exemptions(await this.#run.userEnvironment(), this.#namespace!);
        return { ...launch, wrapper, overrides: { ...launch.overrides, ...exempt } };
      } catch (error) {
        // Once it has worked, the operator relies on it.
        if (this.#opened.length > 0) throw error;
        this.#variables = await this.#proxyVariables(explain(error).trim().split('\n')[0]!);
      }
    }
    return { ...launch, overrides: { ...launch.overrides, ...this.#variables } };
  }

  /** Frees the ports that the dead child had, first outside and then where another namespace mirrors those. */
  async afterExit(): Promise<void> {
    for (const { space } of [...this.#opened, ...this.#opened]) await space.syncPorts();
  }

  async #spaceInside(around: readonly string[]): Promise<Namespace> {
    if (this.#run.child === 'none') throw new Error('kdevproxy does not start the operator');
    if (!isDeepStrictEqual(this.#opened[0]?.around, around)) {
      const parts = {
        dialer: this.#dialer(),
        namespace: this.#namespace!,
        admit: this.#admit,
        run: this.#run,
      };
      this.#opened.unshift({ around, space: await openNamespace(around, parts) });
      await this.#keepOnly(2);
    }
    const { space } = this.#opened[0]!;
    await space.syncPorts();
    return space;
  }

  async #keepOnly(count: number): Promise<void> {
    for (const { space } of this.#opened.splice(count)) await space.close();
  }

  /** Unasked, it leaves HTTPS_PROXY alone: some Kubernetes clients would send their own calls there, or fail. */
  async #proxyVariables(reason: string): Promise<Environment> {
    const url = await openHttpProxy(this.#dialer(), this.#namespace!, this.#admit, this.#run);
    const [covered, rest] = this.#isAskedFor
      ? ['HTTP_PROXY and HTTPS_PROXY', "For others, such as a database's, use --forward."]
      : ['HTTP_PROXY', "For HTTPS add --cluster-network, and for others, such as a database's, --forward."];
    this.#run.logger[this.#isAskedFor ? 'warn' : 'info'](
      `only clients that obey ${covered} reach the cluster's network (${reason}). ${rest}`,
    );
    const plain = { ...inBothCases('HTTP_PROXY', url), NODE_USE_ENV_PROXY: '1' };
    if (!this.#isAskedFor) return plain;
    // The user's own list counts in our proxy. Here it could lead the cluster's addresses round it.
    return {
      ...plain,
      ...inBothCases('HTTPS_PROXY', url),
      ...inBothCases('NO_PROXY', '127.0.0.1,localhost,::1'),
    };
  }
}
