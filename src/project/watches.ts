import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import * as v from 'valibot';
import { MIB } from '../files/text.js';
import { readYamlFile } from '../files/yaml.js';
import { type Environment, findProgram, requireProgram } from '../processes/programs.js';
import type { Circumstances, Plan } from './plan.js';

const HelmWatch = v.object({ chart: v.string() });

/** Ansible and Helm operators have no code of their own: operator-sdk's runner reads `watches.yaml`. */
export async function watchesPlan(folder: string, { env }: Circumstances): Promise<Plan | undefined> {
  const path = join(folder, 'watches.yaml');
  if (!existsSync(path)) return undefined;
  const watches = await readYamlFile(path, {
    noun: 'watches file',
    code: 'INVALID_FILE',
    maxBytes: MIB,
    allowDuplicateKeys: true,
  });
  const isHelm = watches.flat().some((watch) => v.is(HelmWatch, watch));
  const runner = isHelm ? 'helm-operator' : 'ansible-operator';
  const program =
    findProgram(join(folder, 'bin', runner), env) ??
    requireProgram(
      runner,
      env,
      `Run \`make ${runner}\` to download it into the project's bin/, or add it to your PATH.`,
    );
  const withRoles = (base: Environment) => ({
    ...base,
    ANSIBLE_ROLES_PATH: [base['ANSIBLE_ROLES_PATH'], join(folder, 'roles')].filter(Boolean).join(delimiter),
  });
  return {
    kind: isHelm ? 'a Helm operator' : 'an Ansible operator',
    watch: [{ path: folder, ignore: ['/bin/', '/molecule/', '*.retry'] }],
    build: async () => ({ program, args: ['run'], cwd: folder, adaptEnv: isHelm ? undefined : withRoles }),
  };
}
