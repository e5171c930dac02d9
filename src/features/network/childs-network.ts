import { isDeepStrictEqual } from 'node:util';
import { explain } from '../../base/errors.js';
import type { Environment } from '../../base/processes/programs.js';
import type { Hooks, Launch } from '../feature.js';
import { openHttpProxy } from './http-proxy.js';
import { CLUSTER_DOMAIN } from './names.js';
import { type Namespace, type NamespaceParts, openNamespace } from './namespace/namespace.js';

const inBothCases = (name: string, value: string) => ({ [name]: value, [name.toLowerCase()]: value });

/** Keeps the cluster's names from the user's own proxy. */
function exemptions(env: Environment, namespace: string): Environment {
  const list = env['NO_PROXY'] || env['no_proxy'] || '';
  const hasProxy = Object.keys(env).some((name) => /^(https?|all)_proxy$/i.test(name) && env[name]);
  if (!hasProxy || list.trim() === '*') return {};
  const hosts = [list, '127.0.0.1', 'localhost', '.svc', `.${CLUSTER_DOMAIN}`, `.${namespace}`];
  return inBothCases('NO_PROXY', hosts.filter(Boolean).join(','));
}

/** The children of one proxy share a dialer, and one line tells of them all. */
const explained = new WeakSet<object>();

/** Gives one child the cluster's network: by a network namespace, or else by the proxy variables. */
export class ChildsNetwork implements Hooks {
  readonly #parts: NamespaceParts;
  readonly #isAskedFor: boolean;
  /** The newest first. The one before it serves the previous launch, which a crash may start again. */
  readonly #opened: { readonly around: readonly string[]; readonly space: Namespace }[] = [];
  #variables: Environment | undefined;

  constructor(parts: NamespaceParts, isAskedFor: boolean) {
    this.#parts = parts;
    this.#isAskedFor = isAskedFor;
    parts.run.cleanup.defer(() => this.#keepOnly(0));
    void parts.dialer.directory.lookAhead(parts.namespace);
  }

  get hasNamespace(): boolean {
    return this.#opened.length > 0;
  }

  /** It must come after every other feature that wraps the child. */
  async beforeLaunch(launch: Launch): Promise<Launch> {
    const { run, namespace } = this.#parts;
    if (!this.#variables) {
      try {
        const { wrapper } = await this.#spaceInside(launch.wrapper);
        const exempt = exemptions(await run.userEnvironment(), namespace);
        return { ...launch, wrapper, overrides: { ...launch.overrides, ...exempt } };
      } catch (error) {
        // Once it has worked, the operator relies on it.
        if (this.hasNamespace) throw error;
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
    if (this.#parts.run.child === 'none') throw new Error('kdevproxy does not start the operator');
    if (!isDeepStrictEqual(this.#opened[0]?.around, around)) {
      this.#opened.unshift({ around, space: await openNamespace(around, this.#parts) });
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
    const { dialer, namespace, admit, run } = this.#parts;
    const url = await openHttpProxy(dialer, namespace, admit, run);
    const [covered, rest] = this.#isAskedFor
      ? ['HTTP_PROXY and HTTPS_PROXY', "For others, such as a database's, use --forward."]
      : ['HTTP_PROXY', "For HTTPS add --cluster-network, and for others, such as a database's, --forward."];
    const level = this.#isAskedFor ? 'warn' : 'info';
    run.logger[explained.has(dialer) ? 'debug' : level](
      `only clients that obey ${covered} reach the cluster's network (${reason}). ${rest}`,
    );
    explained.add(dialer);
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
