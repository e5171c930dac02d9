import { existsSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import * as v from 'valibot';
import { KdevproxyError } from '../base/errors.js';
import { withoutHttpsProxy } from '../environment/environment.js';
import { requireProgram } from '../processes/programs.js';
import type { Circumstances, Plan } from './plan.js';

const Artifact = v.pipe(v.string(), v.parseJson(), v.object({ executable: v.string() }));

/** Only cargo knows where its output goes: that depends on workspaces, variables and its config files. */
function chooseExecutable(messages: string, manifest: string): string {
  const executables = messages.split('\n').flatMap((line) => {
    const artifact = v.safeParse(Artifact, line);
    return artifact.success ? [artifact.output.executable] : [];
  });
  const namedBy = (key: string) => {
    const name = new RegExp(`^${key}\\s*=\\s*["'](.+?)["']`, 'm').exec(manifest)?.[1];
    return executables.find((path) => basename(path) === name);
  };
  const chosen = executables.length === 1 ? executables[0] : (namedBy('default-run') ?? namedBy('name'));
  if (chosen) return chosen;
  const built = executables.map((path) => basename(path)).join(', ') || 'no program';
  throw new KdevproxyError(
    'INVALID_OPTION',
    `cannot tell which program is the operator: cargo built ${built}`,
    {
      hint: 'Set default-run in Cargo.toml, or run: kdevproxy run --build "cargo build" target/debug/NAME.',
    },
  );
}

export async function rustPlan(folder: string, { env }: Circumstances): Promise<Plan | undefined> {
  const manifest = join(folder, 'Cargo.toml');
  if (!existsSync(manifest)) return undefined;
  const cargo = requireProgram(
    'cargo',
    env,
    'Install Rust to build this project, or add cargo to your PATH.',
  );
  return {
    kind: 'a Rust project',
    watch: [{ path: folder }],
    async build({ capture }) {
      const args = ['build', '--message-format=json-render-diagnostics'];
      const messages = await capture('cargo build', { program: cargo, args, cwd: folder });
      const program = chooseExecutable(messages, readFileSync(manifest, 'utf8'));
      return { program, args: [], cwd: folder, adaptEnv: withoutHttpsProxy };
    },
  };
}
