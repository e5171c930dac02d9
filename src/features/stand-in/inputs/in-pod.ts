import { explain } from '../../../base/errors.js';
import { addressOf } from '../../../cluster/routes/dial.js';
import type { LocalAccess } from '../../../http/listener/local-side.js';
import { Bubblewrap } from '../../../pod/bubblewrap.js';
import { neededPaths, planMounts } from '../../../pod/mount-plan.js';
import { accountMount, PodFiles } from '../../../pod/pod-files.js';
import type { Mount } from '../../../pod/volumes.js';
import type { Launch, Run } from '../../feature.js';
import type { FilesAt } from './launch.js';

const CANNOT_GIVE = 'In-cluster configuration, and a path that is fixed in the code, will not find them.';

/** Gives each child a pod's files, and the variables that lead in-cluster configuration to the proxy. */
export class InPod {
  /** Set only where the token's file can be found too. */
  readonly variables: Readonly<Record<string, string>>;
  readonly #run: Run;
  readonly #files: PodFiles;
  #bubblewrap: Bubblewrap | undefined;
  #hasWrapped = false;

  constructor(url: string, { ca, token }: LocalAccess, run: Run) {
    const { host, port } = addressOf(new URL(url));
    this.#run = run;
    this.#files = new PodFiles(run.workspace.folder('pod'), { ca, token: token.reveal() });
    this.variables = {
      KUBERNETES_SERVICE_HOST: host,
      KUBERNETES_SERVICE_PORT: String(port),
      KUBERNETES_SERVICE_PORT_HTTPS: String(port),
    };
    // Without a child there would be no watchdog to remove the Secrets after SIGKILL.
    run.workspace.watchdog();
    if (run.child === 'none') run.logger.info(this.#notMounted('kdevproxy does not start the operator'));
    else this.#bubblewrap = run.cleanup.use(new Bubblewrap());
  }

  async addPodFiles(
    launch: Launch,
    namespace: string,
    volumes: readonly Mount[],
  ): Promise<FilesAt & { launch: Launch }> {
    const [mounts, { root }] = [[...volumes, accountMount(namespace)], this.#files];
    this.#files.write(mounts);
    const wrapper = await this.#wrapper(mounts);
    const overrides = { ...launch.overrides, ...(wrapper && this.variables), KDEVPROXY_ROOT: root };
    return {
      root,
      isMounted: wrapper !== undefined,
      launch: { ...launch, wrapper: [...(wrapper ?? []), ...launch.wrapper], overrides },
    };
  }

  async #wrapper(mounts: readonly Mount[]): Promise<readonly string[] | undefined> {
    try {
      const wrapper = await this.#bubblewrap?.wrapper(
        planMounts(this.#files.root, mounts, [this.#files.root, ...neededPaths()]),
      );
      this.#hasWrapped = true;
      return wrapper;
    } catch (error) {
      // Once it has worked, the operator relies on it.
      if (this.#hasWrapped) throw error;
      this.#bubblewrap = undefined;
      this.#run.logger.warn(this.#notMounted(explain(error).trim().split('\n').at(-1)!));
      return undefined;
    }
  }

  #notMounted(reason: string): string {
    return `the pod's files are only under $KDEVPROXY_ROOT, ${this.#files.root} (${reason}). ${CANNOT_GIVE}`;
  }
}
