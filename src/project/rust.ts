import { existsSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import * as v from 'valibot';
import { invalidOption } from '../base/errors.js';
import { findUp, isFolder, requireProgram } from '../base/processes/programs.js';
import { withoutHttpsProxy } from '../runner/environment/environment.js';
import type { Plan } from '../runner/plan.js';
import type { Circumstances } from './circumstances.js';
import type { Candidate, Language } from './survey/candidate.js';
import { EXAMPLES, type Tree } from './survey/tree.js';
import { readToml } from './toml.js';

const NOT_BUILT = ['/tests/', '/benches/', '/examples/'];
/** kube-rs projects print their CRDs with a second program. */
const CRD_PRINTER = /crd/i;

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
  bin: v.fallback(v.array(v.object({ name: v.string(), path: v.optional(v.string()) })), []),
  dependencies: Dependencies,
  workspace: v.fallback(v.optional(v.object({ dependencies: Dependencies })), undefined),
});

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
function executableIn(messages: string, name: string): string {
  for (const line of messages.split('\n')) {
    const artifact = v.safeParse(Artifact, line);
    if (artifact.success && basename(artifact.output.executable) === name) return artifact.output.executable;
  }
  throw invalidOption(`cargo built no program named ${name}`, 'Check the build flags.');
}

async function rustPlan(
  folder: string,
  name: string,
  { env, buildFlags = [] }: Circumstances,
): Promise<Plan> {
  const hint = 'Install Rust to build this project, or add cargo to your PATH.';
  const cargo = requireProgram('cargo', env, hint);
  const crates = await localCrates(folder);
  return {
    kind: 'a Rust project',
    watch: crates.map((path) => ({ path, ignore: NOT_BUILT })),
    // The first build writes it, and would otherwise be followed by a second.
    outputs: existsSync(join(folder, 'Cargo.lock')) ? [] : [join(folder, 'Cargo.lock')],
    async build({ capture }) {
      const args = ['build', '--message-format=json-render-diagnostics', `--bin=${name}`, ...buildFlags];
      const messages = await capture('cargo build', { program: cargo, args, cwd: folder });
      return { program: executableIn(messages, name), args: [], cwd: folder, adaptEnv: withoutHttpsProxy };
    },
  };
}

/** The programs that Cargo.toml lists, and those that cargo finds by their place. */
async function programsOfCrate(folder: string, isNamed: boolean, tree: Tree): Promise<Candidate[]> {
  const { package: crate, bin } = await readManifest(folder);
  const { name: crateName = basename(folder), 'default-run': stated } = crate;
  const more = join(folder, 'src/bin');
  const placed: [string, string][] = [
    [crateName, join(folder, 'src/main.rs')],
    ...tree.filesIn([more], /\.rs$/).map((file): [string, string] => [basename(file, '.rs'), file]),
    ...tree.list(more).folders.map((name): [string, string] => [name, join(more, name, 'main.rs')]),
  ];
  const listed = bin.flatMap(({ name, path }): [string, string][] =>
    path ? [[name, resolve(folder, path)]] : [],
  );
  const isListed = ([name, file]: [string, string]) =>
    listed.some((each) => each[0] === name || each[1] === file);
  const programs = [...listed, ...placed.filter((each) => existsSync(each[1]) && !isListed(each))];
  const operators = programs.filter(([name]) => !CRD_PRINTER.test(name));
  return (operators.length > 0 ? operators : programs).map(([name, file]) => {
    const isOfCrate = name === (stated ?? crateName) || operators.length === 1;
    return {
      language: 'rust',
      folder,
      file,
      names: isOfCrate ? [name, crateName, basename(folder)] : [name],
      code: tree.text(file),
      standing: isNamed && isOfCrate ? 'default' : undefined,
      plan: (circumstances) => rustPlan(folder, name, circumstances),
    };
  });
}

export const RUST: Language = {
  marks: /^Cargo\.toml$/,
  hasModules: true,
  async programsIn(folder, tree) {
    if (!tree.has(folder, RUST.marks)) return [];
    const folders = tree.folders(folder, (name) => EXAMPLES.test(name) || /^(src|xtask)$/.test(name));
    const crates = folders.filter((each) => tree.has(each, RUST.marks));
    return (await Promise.all(crates.map((crate) => programsOfCrate(crate, crate === folder, tree)))).flat();
  },
};
