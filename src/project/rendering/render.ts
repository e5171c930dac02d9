import { existsSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { KdevproxyError } from '../../base/errors.js';
import {
  MANIFEST,
  MANIFEST_NAME,
  type Manifest,
  manifestFiles,
  manifestsIn,
  readManifests,
} from '../../base/files/manifests.js';
import { isPipe } from '../../base/files/pipes.js';
import { readTextFile } from '../../base/files/text.js';
import type { Environment } from '../../base/processes/programs.js';
import type { WatchRoot } from '../../runner/watcher/ignore-rules.js';
import {
  CHART_NAME,
  chartInputs,
  KUSTOMIZATION_NAMES,
  kustomizationIn,
  kustomizeInputs,
  type RenderInputs,
} from './inputs.js';
import { findHelm, findKustomize, render } from './renderers.js';

export interface RenderContext {
  /** The kinds that the reader is after. Without it, all are wanted, and only a true rendering will do. */
  readonly kinds?: RegExp | undefined;
  /** For a chart's release. */
  readonly namespace?: string | undefined;
  readonly environment: () => Promise<Environment>;
  readonly warn: (message: string) => void;
}

/** `helm install` runs none of the hooks for tests, upgrades and removal. */
const OtherHook = v.object({
  metadata: v.object({
    annotations: v.object({ 'helm.sh/hook': v.pipe(v.string(), v.excludes('install')) }),
  }),
});

function stampOf(file: string): string {
  const stats = attempt(() => statSync(file));
  return stats ? `${file} ${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : file;
}

/** What a flag's PATH stands for: a file, a pipe, a folder of files, a kustomize folder or a chart. */
export class ManifestPath {
  readonly path: string;
  readonly #folder: string;
  readonly #context: RenderContext;
  #last: { stamp: string; manifests: readonly Manifest[] } | undefined;

  constructor(given: string, context: RenderContext) {
    const namesItsFolder =
      [...KUSTOMIZATION_NAMES, CHART_NAME].includes(basename(given)) && existsSync(given);
    this.path = namesItsFolder ? dirname(given) : given;
    this.#folder = resolve(this.path);
    this.#context = context;
  }

  get #form(): 'kustomize' | 'chart' | 'plain' {
    if (kustomizationIn(this.#folder)) return 'kustomize';
    return existsSync(join(this.#folder, CHART_NAME)) ? 'chart' : 'plain';
  }

  async #inputs(): Promise<RenderInputs> {
    if (this.#form === 'kustomize') return kustomizeInputs(this.#folder);
    if (this.#form === 'chart') return chartInputs(this.#folder);
    return { folders: [this.#folder], files: await manifestFiles(this.#folder) };
  }

  /** All that it is made from, also outside its folder. */
  async watchRoots(): Promise<WatchRoot[]> {
    if (this.#form === 'chart') return [{ path: this.#folder }];
    const { folders, files } = await this.#inputs();
    const isCovered = (file: string) =>
      MANIFEST_NAME.test(file) && folders.some((folder) => file.startsWith(`${folder}/`));
    return [
      ...folders.map((path) => ({ path, only: MANIFEST_NAME })),
      ...files.filter((file) => file !== this.#folder && !isCovered(file)).map((path) => ({ path })),
    ];
  }

  /** False while a generator has yet to write one of its files. */
  async isComplete(): Promise<boolean> {
    return (await this.#inputs()).files.every((file) => existsSync(file));
  }

  /** Reads and renders only if a file has changed. A pipe is read once. */
  async read(signal?: AbortSignal): Promise<readonly Manifest[]> {
    if (this.#last?.stamp === 'pipe') return this.#last.manifests;
    const stamp = isPipe(this.path) ? 'pipe' : (await this.#inputs()).files.map(stampOf).join('\n');
    if (this.#last?.stamp !== stamp) this.#last = { stamp, manifests: await this.#load(signal) };
    return this.#last.manifests;
  }

  async #load(signal: AbortSignal | undefined): Promise<Manifest[]> {
    if (this.#form === 'plain') return readManifests([this.path], signal);
    const { environment, namespace = 'default' } = this.#context;
    const isChart = this.#form === 'chart';
    const env = await environment();
    const renderer = isChart ? findHelm(this.#folder, env, namespace) : findKustomize(this.#folder, env);
    if (renderer) {
      const all = await manifestsIn(await render(renderer, this.path, env, signal), this.path, signal);
      return isChart ? all.filter(({ object }) => !v.is(OtherHook, object)) : all;
    }
    const plain = await (isChart ? this.#chartUnrendered(signal) : this.#kustomizeUnrendered(signal));
    if (plain) return plain;
    const needed = isChart ? 'helm' : 'kustomize or kubectl';
    throw new KdevproxyError('COMMAND_NOT_FOUND', `cannot render ${this.path} without ${needed}`, {
      hint: "Install it on your PATH or in the project's bin/, or give a file that is already rendered.",
    });
  }

  async #ifWanted(files: readonly string[], signal?: AbortSignal): Promise<Manifest[] | undefined> {
    const manifests = await readManifests(files, signal);
    return manifests.some(({ object }) => this.#context.kinds?.test(object.kind)) ? manifests : undefined;
  }

  async #kustomizeUnrendered(signal?: AbortSignal): Promise<Manifest[] | undefined> {
    const { resources, isPlainList } = await kustomizeInputs(this.#folder);
    if (!resources.every((file) => file.startsWith(`${this.#folder}/`))) return undefined;
    if (isPlainList) return readManifests(resources, signal);
    const manifests = this.#context.kinds && (await this.#ifWanted([this.path], signal));
    if (manifests)
      this.#context.warn(`reading ${this.path} as plain files: install kustomize or kubectl to render it`);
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
