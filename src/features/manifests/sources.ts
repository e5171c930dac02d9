import { relative } from 'node:path';
import type { Manifest } from '../../base/files/manifests.js';
import { onceEach } from '../../base/logger.js';
import { listOf } from '../../base/options/options.js';
import { ManifestPath } from '../../project/rendering/render.js';
import type { WatchRoot } from '../../runner/watcher/ignore-rules.js';
import type { Run } from '../feature.js';
import { conversionOf, mergeCrds, withPatchedConversions } from './conversion.js';
import { crdsAmong } from './crd-files.js';
import type { ManifestOptions } from './options.js';
import { callsService, objectsAmong } from './other-objects.js';
import { type Contents, type Plan, sandboxPlan } from './plan.js';
import { provideServingCerts, type ServingCerts } from './serving-certs.js';
import { WEBHOOK_KINDS, webhooksAmong } from './webhooks.js';
import { tolerating } from './worked-out.js';

export interface SetupOptions extends ManifestOptions {
  readonly namespace?: string | undefined;
  readonly state?: string | undefined;
  readonly writeEnv?: string | undefined;
}

type Flag = 'crds' | 'webhooks' | 'apply';

/** What Maven or Gradle writes there must not set off another build. */
const BUILD_OUTPUT = /(^|\/)(target|build)\//;

/** The paths of `--crds`, `--webhooks` and `--apply`, and what they ask of a cluster. */
export class Sources {
  readonly #given: SetupOptions;
  readonly #run: Run;
  readonly #warn: (message: string) => void;
  readonly #paths: Record<Flag, ManifestPath[]>;
  #certs: Promise<ServingCerts> | undefined;
  certsFolder: string | undefined;

  constructor(given: SetupOptions, run: Run) {
    this.#given = given;
    this.#run = run;
    this.#warn = onceEach(run.logger);
    const context = { namespace: given.namespace, environment: run.userEnvironment, warn: this.#warn };
    const open = (flag: Flag, kinds?: RegExp) =>
      [...new Set(listOf(given[flag]))].map((path) => new ManifestPath(path, { ...context, kinds }));
    this.#paths = {
      crds: open('crds', /^CustomResourceDefinition$/),
      webhooks: open('webhooks', WEBHOOK_KINDS),
      apply: open('apply'),
    };
  }

  async watchRoots(): Promise<WatchRoot[]> {
    const roots = await Promise.all(
      Object.values(this.#paths).flatMap((each) => each.map((path) => path.watchRoots())),
    );
    const isBuilt = ({ path }: WatchRoot) => this.#run.hasGenerator && BUILD_OUTPUT.test(relative('', path));
    return roots.flat().filter((root) => !isBuilt(root));
  }

  /** Rejects if a file is broken. It leaves out what the generator has yet to write. */
  async planBeforeBuild(): Promise<Plan> {
    const { hasGenerator, workedOut, signal } = this.#run;
    const contents = await this.#read(async (path, flag) => {
      // One that was worked out cannot stop the start, so only --apply has a use for it this early.
      const isNeeded = !workedOut.has(flag) || (flag === 'webhooks' && this.#paths.apply.length > 0);
      return isNeeded && (!hasGenerator || (await path.isComplete())) ? path.read(signal) : [];
    });
    return sandboxPlan(contents, { serves: 'all', certs: undefined, port: undefined, warn: () => {} });
  }

  async plan(signal: AbortSignal | undefined): Promise<Plan> {
    const { isSandbox, workedOut, child } = this.#run;
    const contents = await this.#read((path) => path.read(signal));
    const crdPaths = listOf(this.#given.crds);
    if (crdPaths.length > 0 && contents.crds.length === 0 && !workedOut.has('crds'))
      this.#warn(`found no CRD in ${crdPaths.join(', ')}`);
    const hasWebhooks = !!this.#given.webhooks;
    if (!isSandbox) {
      if (hasWebhooks && !workedOut.has('webhooks')) {
        this.#warn(
          'webhooks are not registered, because only the sandbox can call this machine: in any other cluster they would refuse writes for everyone. Use --sandbox to get admission calls.',
        );
      }
      const certs = hasWebhooks ? await this.#servingCerts() : undefined;
      return { crds: contents.crds, webhooks: [], objects: [], certs };
    }

    const crds = mergeCrds(contents.crds, contents.installedCrds);
    const hasOperator = child === 'operator' || !!this.#given.writeEnv;
    const converts = hasOperator && crds.some(({ object }) => conversionOf(object.spec));
    const expectsCerts =
      hasWebhooks || converts || contents.objects.some(({ object }) => callsService(object));
    // The switch in kubebuilder's main.go. Webhooks that nothing serves would refuse every write.
    const isOff =
      (await this.#run.userEnvironment())['ENABLE_WEBHOOKS'] === 'false' &&
      (!hasWebhooks || workedOut.has('webhooks'));
    if (isOff && hasWebhooks) this.#warn('no webhook is registered, because ENABLE_WEBHOOKS is false');
    if (hasWebhooks && !workedOut.has('webhooks') && contents.webhooks.length === 0 && !converts)
      this.#warn(`found no webhook configuration in ${this.#given.webhooks}`);
    const certs = expectsCerts ? await this.#servingCerts() : undefined;
    const serves = isOff ? 'nothing' : hasWebhooks ? 'all' : converts ? 'conversion' : 'unknown';
    return sandboxPlan(
      { ...contents, crds },
      { serves, certs, port: this.#given.webhookPort, warn: this.#warn },
    );
  }

  async #read(read: (path: ManifestPath, flag: Flag) => Promise<readonly Manifest[]>): Promise<Contents> {
    const each = (flag: Flag) => Promise.all(this.#paths[flag].map((path) => read(path, flag)));
    const { workedOut } = this.#run;
    const [crds = [], webhooks = [], applied] = await Promise.all([
      tolerating(workedOut.has('crds'), this.#warn, async () =>
        withPatchedConversions(crdsAmong((await each('crds')).flat())),
      ),
      tolerating(workedOut.has('webhooks'), this.#warn, async () =>
        webhooksAmong((await each('webhooks')).flat()),
      ),
      each('apply'),
    ]);
    return {
      crds,
      webhooks,
      installedCrds: crdsAmong(applied.flat()),
      objects: applied.flatMap(objectsAmong),
    };
  }

  async #servingCerts(): Promise<ServingCerts> {
    const certs = await (this.#certs ??= provideServingCerts(this.#run));
    this.certsFolder = certs.folder;
    return certs;
  }
}
