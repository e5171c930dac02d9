import { relative } from 'node:path';
import type { Manifest } from '../../base/files/manifests.js';
import { listOf } from '../../base/options/options.js';
import type { OwnDeployment } from '../../project/own-deployment.js';
import { withCrds } from '../../project/rendering/helm.js';
import { ManifestPath } from '../../project/rendering/render.js';
import type { Capabilities } from '../../project/rendering/renderers.js';
import type { WatchRoot } from '../../runner/watcher/ignore-rules.js';
import type { Run } from '../feature.js';
import { withPatchedConversions } from './conversion.js';
import { crdsAmong } from './crd-files.js';
import type { SetupOptions } from './options.js';
import { objectsAmong, ownObjectsAmong } from './other-objects.js';
import type { Contents } from './plan.js';
import { isUrl, RemoteFile } from './remote-file.js';
import type { Tolerance } from './tolerance.js';
import { WEBHOOK_KINDS, webhooksAmong } from './webhooks.js';

type Source = ManifestPath | RemoteFile;

/** What Maven or Gradle writes there must not set off another build. */
const BUILD_OUTPUT = /(^|\/)(target|build)\//;

export interface Reading {
  readonly signal: AbortSignal | undefined;
  /** Without it, charts are left out. */
  readonly cluster?: () => Promise<Capabilities>;
  /** Leaves out what the generator has yet to write, and says nothing of mistakes that the run would survive. */
  readonly isEarly?: boolean;
  /** Leaves out what cannot stop the start. */
  readonly isForMistakes?: boolean;
}

/** The paths of `--crds`, `--webhooks` and `--apply`, and the sources of the project's own workloads. */
export class Sources {
  readonly #given: SetupOptions;
  readonly #run: Run;
  readonly #tolerance: Tolerance;
  readonly #workloads: readonly OwnDeployment[];
  readonly #sources: Record<'crds' | 'webhooks' | 'apply' | 'own', Source[]>;

  constructor(given: SetupOptions, run: Run, workloads: readonly OwnDeployment[], tolerance: Tolerance) {
    this.#given = given;
    this.#run = run;
    this.#tolerance = tolerance;
    this.#workloads = workloads;
    const context = { ...given, environment: run.userEnvironment, warn: tolerance.warn };
    const open = (paths: readonly string[], more: { kinds?: RegExp; isOwnPartEnough?: boolean } = {}) =>
      [...new Set(paths)].map((path) =>
        isUrl(path)
          ? new RemoteFile(path, given, run.logger)
          : new ManifestPath(path, { ...context, ...more }),
      );
    this.#sources = {
      crds: open(listOf(given.crds), { kinds: /^CustomResourceDefinition$/ }),
      webhooks: open(listOf(given.webhooks), { kinds: WEBHOOK_KINDS }),
      apply: open(listOf(given.apply)),
      own: open(
        workloads.map(({ source }) => relative('', source) || '.'),
        { isOwnPartEnough: true },
      ),
    };
  }

  get #paths(): ManifestPath[] {
    return Object.values(this.#sources)
      .flat()
      .filter((source) => source instanceof ManifestPath);
  }

  get hasChart(): boolean {
    return this.#paths.some(({ form }) => form === 'chart');
  }

  /** The paths of `--crds`, for messages. */
  get crdPaths(): string[] {
    return this.#sources.crds.map(({ path }) => path);
  }

  async watchRoots(): Promise<WatchRoot[]> {
    const roots = await Promise.all(this.#paths.map((path) => path.watchRoots()));
    const isBuilt = ({ path }: WatchRoot) => this.#run.hasGenerator && BUILD_OUTPUT.test(relative('', path));
    return roots.flat().filter((root) => !isBuilt(root));
  }

  /** Rejects if a file that the user asked for is broken. All are read at once. */
  async read(reading: Reading): Promise<Contents> {
    const { cluster, isEarly, isForMistakes } = reading;
    const { crds, webhooks, apply, own } = this.#sources;
    const tolerating = async <T>(part: 'crds' | 'webhooks' | 'own', step: () => Promise<T[]>) =>
      isForMistakes && this.#tolerance.covers(part)
        ? []
        : ((await this.#tolerance.of(part, step, isEarly)) ?? []);
    const all = async (sources: Source[]) =>
      (await Promise.all(sources.map((each) => this.#readOne(each, reading)))).flat();

    const named = tolerating('crds', async () => withPatchedConversions(crdsAmong(await all(crds))));
    // A chart that is applied finds the kinds of --crds, since those go in first.
    const later = {
      ...reading,
      ...(cluster && { cluster: async () => withCrds(await cluster(), await named) }),
    };
    const readOwn = (source: Source) =>
      tolerating('own', async () => {
        return ownObjectsAmong(
          await this.#readOne(source, later),
          this.#workloads,
          this.#namespaceOf(source),
        );
      });
    const [found, configurations, applied, unasked] = await Promise.all([
      named,
      tolerating('webhooks', async () => webhooksAmong(await all(webhooks))),
      Promise.all(apply.map((source) => this.#readOne(source, later))),
      Promise.all(own.map(readOwn)),
    ]);
    const asked = applied.map((manifests, index) =>
      objectsAmong(manifests, this.#namespaceOf(apply[index]!)),
    );
    return {
      crds: found,
      webhooks: configurations,
      installedCrds: crdsAmong(applied.flat()),
      objects: [...unasked, ...asked].flat(),
    };
  }

  #namespaceOf(source: Source): string | undefined {
    return source instanceof ManifestPath && source.form === 'chart'
      ? this.#given.releaseNamespace
      : undefined;
  }

  async #readOne(source: Source, { signal, cluster, isEarly }: Reading): Promise<readonly Manifest[]> {
    if (source instanceof RemoteFile) return source.read(signal);
    if (isEarly && this.#run.hasGenerator && !(await source.isComplete())) return [];
    return !cluster && (await source.hasChart()) ? [] : source.read(signal, cluster);
  }
}
