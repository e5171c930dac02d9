import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import * as v from 'valibot';
import { codeOf } from '../base/errors.js';
import { readYamlFile } from '../base/files/yaml.js';
import { type Environment, findProgram, requireProgram } from '../base/processes/programs.js';
import { withPythonProxyNames } from '../runner/environment/environment.js';
import type { BuildTools, Plan } from '../runner/plan.js';
import { ask } from './ask.js';
import type { Circumstances } from './circumstances.js';
import { makeTargets } from './makefile.js';
import { virtualBin } from './python/environment.js';
import { projectFile } from './sources.js';

const HelmWatch = v.object({ chart: v.string() });
const NOT_RUN = ['/bin/', '/molecule/', '/config/samples/', '*.retry'];

/** Where Ansible looks by itself, and so where `ansible-galaxy` has put roles. An ansible.cfg can change that. */
async function ownRolePaths(cwd: string, env: Environment): Promise<string[]> {
  const settings = await ask({ program: 'ansible-config', args: ['dump'], cwd }, env);
  const configured = /DEFAULT_ROLES_PATH\(.*\) = \['(.*)'\]/.exec(settings ?? '')?.[1]?.split("', '");
  const home = env['ANSIBLE_HOME'] ?? join(env['HOME'] ?? homedir(), '.ansible');
  return configured ?? [join(home, 'roles'), '/usr/share/ansible/roles', '/etc/ansible/roles'];
}

/** The variable replaces Ansible's search path, so that has to be spelled out beside the project's roles. */
async function ansibleEnvironment(folder: string, env: Environment) {
  const bin = virtualBin([folder], env);
  const withTools = (base: Environment) =>
    bin ? { ...base, PATH: `${bin}${delimiter}${base['PATH']}` } : base;
  const roles = join(folder, 'roles');
  const usual = await ownRolePaths(folder, { ...withTools(env), ANSIBLE_ROLES_PATH: undefined });
  return (base: Environment): Environment => {
    const given = base['ANSIBLE_ROLES_PATH'];
    const paths = given ? [given, roles] : [roles, ...usual];
    return { ...withPythonProxyNames(withTools(base)), ANSIBLE_ROLES_PATH: paths.join(delimiter) };
  };
}

/** Gives a build step that finds the runner. The scaffold's Makefile downloads it, as it does for `make run`. */
function runnerFinder(name: string, folder: string, env: Environment) {
  const hint = `Run \`make ${name}\` to download it into the project's bin/, or add it to your PATH.`;
  const find = () => findProgram(join(folder, 'bin', name), env) ?? findProgram(name, env);
  const make = makeTargets(folder, [name]).length > 0 ? findProgram('make', env) : undefined;
  if (!make && !find()) requireProgram(name, env, hint);
  return async ({ run }: BuildTools): Promise<string> => {
    if (make && !find()) {
      await run(`make ${name}`, { program: make, args: [name], cwd: folder }).catch((error: unknown) => {
        if (codeOf(error) === 'ABORTED') throw error;
      });
    }
    return find() ?? requireProgram(name, env, hint);
  };
}

/** Ansible and Helm operators have no code of their own: operator-sdk's runner reads `watches.yaml`. */
export async function watchesPlan(folder: string, { env }: Circumstances): Promise<Plan> {
  const path = join(folder, 'watches.yaml');
  const watches = await readYamlFile(path, projectFile('watches file'));
  const isHelm = watches.flat().some((watch) => v.is(HelmWatch, watch));
  const findRunner = runnerFinder(isHelm ? 'helm-operator' : 'ansible-operator', folder, env);
  const adaptEnv = isHelm ? undefined : await ansibleEnvironment(folder, env);
  return {
    kind: isHelm ? 'a Helm operator' : 'an Ansible operator',
    watch: [{ path: folder, ignore: NOT_RUN }],
    build: async (tools) => ({ program: await findRunner(tools), args: ['run'], cwd: folder, adaptEnv }),
  };
}
