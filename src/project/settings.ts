import { existsSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import type { Logger } from '../base/logger.js';
import { listOf, type OneOrMany } from '../base/options/options.js';
import { findUp, isFolder } from '../base/processes/programs.js';
import { javaModulesIn } from './java-builds.js';
import type { ProjectOptions } from './options.js';
import { kustomizationIn } from './rendering/inputs.js';
import { searchCrds } from './settings-search.js';
import { textOf } from './sources.js';

/** What a project's files say about running it. Paths are relative to the working folder. */
export interface ProjectSettings {
  readonly crds?: readonly string[];
  readonly webhooks?: string;
  readonly controllers: true;
}

/** Where a build with the fabric8 generator, or with Quarkus, writes the CRDs. */
const JAVA_BUILDS = [
  { file: 'pom.xml', fabric8: 'target/classes/META-INF/fabric8', quarkus: 'target/kubernetes' },
  ...['build.gradle', 'build.gradle.kts'].map((file) => ({
    file,
    fabric8: 'build/classes/java/main/META-INF/fabric8',
    quarkus: 'build/kubernetes',
  })),
];

/** `run ./cmd/manager` names a part of a Go project. In a monorepo the project lies below its `go.mod`. */
function rootOf(folder: string): string {
  const module = findUp(folder, 'go.mod');
  const above = /^(.*)\/cmd(\/[^/]+)?$/.exec(folder)?.[1];
  return module && above?.startsWith(module) && !isFolder(join(folder, 'config')) ? above : folder;
}

/** kubebuilder's layout, which operator-sdk has for Go, Helm and Ansible too. */
function scaffoldedCrds(root: string): string[] | undefined {
  const [folder, bases] = [join(root, 'config/crd'), join(root, 'config/crd/bases')];
  // Only the kustomization knows of conversion webhooks.
  if (kustomizationIn(folder)) return [folder];
  if (isFolder(bases)) return [bases];
  const isToCome = textOf(join(root, 'Makefile')).includes('config=config/crd/bases');
  return isToCome && ['api', 'apis'].some((name) => isFolder(join(root, name))) ? [bases] : undefined;
}

function generatedCrdsOf(root: string): string[] {
  for (const { file, fabric8, quarkus } of JAVA_BUILDS) {
    const build = textOf(join(root, file));
    if (build.includes('quarkus-operator-sdk')) return [join(root, quarkus)];
    if (build.includes('crd-generator') || (build && isFolder(join(root, fabric8))))
      return [join(root, fabric8)];
  }
  return [];
}

function generatedCrds(root: string): string[] | undefined {
  const folders = javaModulesIn(root).flatMap(generatedCrdsOf);
  return folders.length > 0 ? folders : undefined;
}

export async function projectSettings(folder: string): Promise<ProjectSettings> {
  const root = rootOf(resolve(folder));
  const crds = scaffoldedCrds(root) ?? generatedCrds(root) ?? (await searchCrds(root));
  const webhooks = join(root, 'config/webhook');
  const shown = (path: string) => relative('', path) || '.';
  return {
    ...(crds.length > 0 && { crds: crds.map(shown) }),
    ...(isFolder(webhooks) && { webhooks: shown(webhooks) }),
    controllers: true,
  };
}

interface Given extends Pick<ProjectOptions, 'detect'> {
  readonly crds?: OneOrMany | undefined;
  readonly webhooks?: string | undefined;
  readonly controllers?: boolean | undefined;
  readonly sandbox?: boolean | undefined;
  readonly logger?: Logger | undefined;
}

export function describeSettings({ crds, webhooks }: Pick<Given, 'crds' | 'webhooks'>): string {
  const found = [crds && `CRDs in ${listOf(crds).join(', ')}`, webhooks && `webhooks in ${webhooks}`];
  return found.filter(Boolean).join(' and ') || 'no CRDs or webhooks';
}

/** Adds what a project's folder states to the options, unless the user has named CRDs or webhooks. */
export async function withProjectSettings<Options extends Given>(
  operator: OneOrMany,
  given: Options,
): Promise<{ options: Options; workedOut: ReadonlySet<string> }> {
  const isStated = given.detect === false || given.crds !== undefined || given.webhooks !== undefined;
  const isGoFile = typeof operator === 'string' && operator.endsWith('.go') && existsSync(operator);
  const folder = isGoFile ? dirname(operator) : operator;
  if (isStated || typeof folder !== 'string' || !isFolder(folder))
    return { options: given, workedOut: new Set() };

  const { controllers, ...paths } = await projectSettings(folder);
  const added = { ...paths, ...(given.sandbox && given.controllers === undefined && { controllers }) };
  if (given.sandbox || paths.crds || paths.webhooks) given.logger?.info(`found ${describeSettings(paths)}`);
  return { options: { ...given, ...added }, workedOut: new Set(Object.keys(added)) };
}
