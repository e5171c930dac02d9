import { existsSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import {
  MANIFEST,
  MANIFEST_NAME,
  type Manifest,
  manifestFiles,
  readManifests,
} from '../../base/files/manifests.js';
import { isPipe } from '../../base/files/pipes.js';
import { contentStamps } from '../../base/files/stamps.js';
import { readTextFile } from '../../base/files/text.js';
import { listOf } from '../../base/options/options.js';
import type { Environment } from '../../base/processes/programs.js';
import { CRD_KIND } from '../../kube/crd.js';
import type { WatchRoot } from '../../runner/watcher/ignore-rules.js';
import { type ChartSettings, renderChart } from './helm.js';
import {
  CHART_NAME,
  chartInputs,
  KUSTOMIZATION_NAMES,
  kustomizationIn,
  kustomizeInputs,
  type RenderInputs,
} from './inputs.js';
import { renderKustomization } from './kustomize.js';
import { type Capabilities, missingRenderer, type Rendering } from './renderers.js';

export interface RenderContext extends ChartSettings {
  /** The kinds that the reader is after. Without it, all are wanted, and only a true rendering will do. */
  readonly kinds?: RegExp | undefined;
  readonly environment: () => Promise<Environment>;
  readonly warn: (message: string) => void;
}

/** What a flag's PATH stands for: a file, a pipe, a folder of files, a kustomize folder or a chart. */
export class ManifestPath {
  readonly path: string;
  readonly #folder: string;
  readonly #context: RenderContext;
  readonly #stampOf = contentStamps();
  /** By what was read: one file, or the whole for one sort of cluster. */
  readonly #known = new Map<string, { stamp: string; manifests: Promise<readonly Manifest[]> }>();

  constructor(given: string, context: RenderContext) {
    const namesItsFolder =
      [...KUSTOMIZATION_NAMES, CHART_NAME].includes(basename(given)) && existsSync(given);
    this.path = namesItsFolder ? dirname(given) : given;
    this.#folder = resolve(this.path);
    this.#context = context;
  }

  get form(): 'kustomize' | 'chart' | 'plain' {
    if (kustomizationIn(this.#folder)) return 'kustomize';
    return existsSync(join(this.#folder, CHART_NAME)) ? 'chart' : 'plain';
  }

  async #inputs(): Promise<RenderInputs> {
    if (this.form === 'kustomize') return kustomizeInputs(this.#folder);
    if (this.form === 'plain') return { folders: [this.#folder], files: await manifestFiles(this.#folder) };
    const values = listOf(this.#context.values).map((file) => resolve(file));
    return chartInputs(this.#folder, { folders: [], files: values });
  }

  /** A chart can ask for the cluster's version and APIs, and refuse to render without them. */
  async hasChart(): Promise<boolean> {
    return this.form === 'chart' || (await kustomizeInputs(this.#folder)).hasCharts;
  }

  /** All that it is made from, also outside its folder. */
  async watchRoots(): Promise<WatchRoot[]> {
    const { folders, files } = await this.#inputs();
    const only = this.form === 'chart' ? undefined : MANIFEST_NAME;
    const isCovered = (file: string) =>
      (!only || only.test(file)) && folders.some((folder) => file.startsWith(`${folder}/`));
    return [
      ...folders.map((path) => ({ path, ...(only && { only }) })),
      ...files.filter((file) => file !== this.#folder && !isCovered(file)).map((path) => ({ path })),
    ];
  }

  /** False while a generator has yet to write one of its files. */
  async isComplete(): Promise<boolean> {
    return (await this.#inputs()).files.every((file) => existsSync(file));
  }

  /** Reads and renders only what has changed. A pipe is read once. `cluster` is asked only for a chart. */
  async read(signal?: AbortSignal, cluster?: () => Promise<Capabilities>): Promise<readonly Manifest[]> {
    if (this.#known.get(this.path)?.stamp === 'pipe' || isPipe(this.path))
      return this.#remembered(this.path, 'pipe', () => readManifests([this.path], signal));
    const capabilities = cluster && (await this.hasChart()) ? await cluster() : undefined;
    const stamp = (await this.#inputs()).files.map(this.#stampOf).join('\n');
    return this.#remembered(JSON.stringify([capabilities]), stamp, async () => {
      if (this.form === 'plain') return this.#readFiles(await manifestFiles(this.path), signal);
      const env = await this.#context.environment();
      const rendering = { path: this.path, folder: this.#folder, env, cluster: capabilities, signal };
      return this.form === 'chart' ? this.#chart(rendering) : this.#kustomization(rendering);
    });
  }

  #remembered(
    key: string,
    stamp: string,
    load: () => Promise<readonly Manifest[]>,
  ): Promise<readonly Manifest[]> {
    const known = this.#known.get(key);
    if (known?.stamp === stamp) return known.manifests;
    const manifests = load();
    this.#known.set(key, { stamp, manifests });
    // The cause may pass with no change to a file, as a missing program or an abort does.
    manifests.catch(() => stamp === 'pipe' || this.#known.delete(key));
    return manifests;
  }

  async #readFiles(files: readonly string[], signal: AbortSignal | undefined): Promise<Manifest[]> {
    const found = [];
    for (const file of new Set(files))
      found.push(await this.#remembered(file, this.#stampOf(file), () => readManifests([file], signal)));
    return found.flat();
  }

  async #ifWanted(files: readonly string[], signal?: AbortSignal): Promise<Manifest[] | undefined> {
    const manifests = await this.#readFiles(files, signal);
    return manifests.some(({ object }) => this.#context.kinds?.test(object.kind)) ? manifests : undefined;
  }

  async #kustomization(rendering: Rendering): Promise<Manifest[]> {
    const { kinds, warn } = this.#context;
    const { signal } = rendering;
    const { resources, isPlainList, hasCharts } = await kustomizeInputs(this.#folder);
    const isWhole = resources.every((file) => file.startsWith(`${this.#folder}/`) && existsSync(file));
    // As in kubebuilder's config/crd. kustomize takes many times as long, and for all files at each save.
    if (isWhole && isPlainList && kinds?.test(CRD_KIND)) return this.#readFiles(resources, signal);
    const rendered = await renderKustomization(rendering, hasCharts);
    if (rendered) return rendered;
    if (isWhole && isPlainList) return this.#readFiles(resources, signal);
    const plain =
      isWhole && kinds && !hasCharts && (await this.#ifWanted(await manifestFiles(this.path), signal));
    if (!plain) throw missingRenderer(this.path, 'kustomize or kubectl');
    warn(`reading ${this.path} as plain files: install kustomize or kubectl to render it`);
    return plain;
  }

  async #chart(rendering: Rendering): Promise<Manifest[]> {
    const manifests =
      (await renderChart(rendering, this.#context)) ?? (await this.#chartUnrendered(rendering.signal));
    if (!manifests) throw missingRenderer(this.path, 'helm');
    return manifests;
  }

  /** Enough if no template speaks of the wanted kinds, as with a chart that has its CRDs in `crds/`. */
  async #chartUnrendered(signal?: AbortSignal): Promise<Manifest[] | undefined> {
    const { kinds } = this.#context;
    if (!kinds) return undefined;
    const plain: string[] = [];
    for (const file of await manifestFiles(this.path)) {
      const text = await readTextFile(file, MANIFEST);
      if (!/(^|\/)templates\//.test(file) || !text.includes('{{')) plain.push(file);
      else if ([...text.matchAll(/^kind: *["']?(\w+)/gm)].some(([, kind]) => kinds.test(kind!)))
        return undefined;
    }
    return this.#ifWanted(plain, signal);
  }
}
