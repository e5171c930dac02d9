import { existsSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import * as v from 'valibot';
import { invalidOption } from '../base/errors.js';
import { findUp, isFolder, requireProgram } from '../base/processes/programs.js';
import { withoutHttpsProxy } from '../runner/environment/environment.js';
import type { Plan } from '../runner/plan.js';
import type { Circumstances } from './circumstances.js';
import { readToml } from './toml.js';

const NOT_BUILT = ['/tests/', '/benches/', '/examples/'];
/** kube-rs projects print their CRDs with a second program. */
const CRD_PRINTER = /crd/i;
const USUAL_NAME = /(^|[-_])(controller|operator)$/;

const Artifact = v.pipe(v.string(), v.parseJson(), v.object({ executable: v.string() }));
const Dependencies = v.fallback(
  v.record(
    v.string(),
    v.fallback(v.object({ path: v.optional(v.string()), workspace: v.optional(v.boolean()) }), {}),
  ),
  {},
);
const Manifest = v.object({
  package: v.fallback(v.object({ name: v.optional(v.string()), 'default-run': v.optional(v.string()) }), {}),
  dependencies: Dependencies,
  workspace: v.fallback(v.optional(v.object({ dependencies: Dependencies })), undefined),
});
type Manifest = v.InferOutput<typeof Manifest>;

const readManifest = async (folder: string) => v.parse(Manifest, await readToml(join(folder, 'Cargo.toml')));

/** The folder of the crate that a workspace lends its members under this name. */
async function inheritedFolder(name: string, from: string): Promise<string | undefined> {
  const folder = findUp(from, 'Cargo.toml');
  if (!folder) return undefined;
  const { workspace } = await readManifest(folder);
  if (!workspace) return dirname(folder) === folder ? undefined : inheritedFolder(name, dirname(folder));
  const path = workspace.dependencies[name]?.path;
  return path && resolve(folder, path);
}

/** The crate, and those on this disk that it depends on, however indirectly. */
async function localCrates(first: string): Promise<string[]> {
  const folders = new Set([first]);
  for (const folder of folders) {
    for (const [name, { path, workspace }] of Object.entries((await readManifest(folder)).dependencies)) {
      const local = workspace ? await inheritedFolder(name, folder) : path && resolve(folder, path);
      if (local && isFolder(local)) folders.add(local);
    }
  }
  return [...folders];
}

/** Only cargo knows where its output goes: that depends on workspaces, variables and its config files. */
function chooseExecutable(messages: string, manifest: Manifest): string {
  const executables = messages.split('\n').flatMap((line) => {
    const artifact = v.safeParse(Artifact, line);
    return artifact.success ? [artifact.output.executable] : [];
  });
  const rules: ((name: string) => boolean)[] = [
    () => true,
    (name) => name === manifest.package['default-run'],
    (name) => name === manifest.package.name,
    (name) => !CRD_PRINTER.test(name),
    (name) => USUAL_NAME.test(name),
  ];
  const chosen = rules
    .map((rule) => executables.filter((path) => rule(basename(path))))
    .find((paths) => paths.length === 1);
  if (chosen) return chosen[0]!;
  const built = executables.map((path) => basename(path)).join(', ') || 'no program';
  throw invalidOption(
    `cannot tell which program is the operator: cargo built ${built}`,
    'Set default-run in Cargo.toml, or run: kdevproxy run --build "cargo build" target/debug/NAME.',
  );
}

export async function rustPlan(folder: string, { env }: Circumstances): Promise<Plan | undefined> {
  if (!existsSync(join(folder, 'Cargo.toml'))) return undefined;
  const cargo = requireProgram(
    'cargo',
    env,
    'Install Rust to build this project, or add cargo to your PATH.',
  );
  const crates = await localCrates(folder);
  return {
    kind: 'a Rust project',
    watch: crates.map((path) => ({ path, ignore: NOT_BUILT })),
    // The first build writes it, and would otherwise be followed by a second.
    outputs: existsSync(join(folder, 'Cargo.lock')) ? [] : [join(folder, 'Cargo.lock')],
    async build({ capture }) {
      const args = ['build', '--message-format=json-render-diagnostics'];
      const messages = await capture('cargo build', { program: cargo, args, cwd: folder });
      const program = chooseExecutable(messages, await readManifest(folder));
      return { program, args: [], cwd: folder, adaptEnv: withoutHttpsProxy };
    },
  };
}
