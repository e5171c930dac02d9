import { basename, join } from 'node:path';
import { invalidOption } from '../base/errors.js';
import { findProgram, requireProgram } from '../base/processes/programs.js';
import type { BuildTools, Plan } from '../runner/plan.js';
import type { Circumstances } from './circumstances.js';
import { JDWP } from './debuggers.js';
import { gradleBuild, javaModulesIn, mavenBuild } from './java-builds.js';
import { sourcesIn, textOf, theOnly } from './sources.js';

const NOT_BUILT = ['**/src/test/', '.gradle/', '.kotlin/', '.settings/', '.classpath', '.project', '/bin/'];
/** Every module has its output, but a package under src can have such a name too. */
const OUTPUT = ['target/', 'build/', '!**/src/**/target/', '!**/src/**/build/'];
const QUARKUS = /quarkus-maven-plugin|id\s*\(?["']io\.quarkus["']/;
/** As the plugins of Maven, Spring and Gradle spell it. A `${property}` does not match. */
const STATED_MAIN =
  /(?:[mM]ain-?[cC]lass(?:Name)?|start-class)(?:>|\s*=|\.set\()\s*["']?([\w.]+\.\w+)\s*["'<]/;
const DECLARES_MAIN = /\bvoid\s+main\s*\(|^fun\s+main\s*\(/m;

function mainClassesIn(folder: string): string[] {
  return sourcesIn(join(folder, 'src/main'), /\.(java|kt)$/)
    .filter(({ text }) => DECLARES_MAIN.test(text))
    .map(({ path, text }) => {
      const name = basename(path)
        .replace(/\.java$/, '')
        .replace(/\.kt$/, 'Kt');
      return [/^\s*package\s+([\w.]+)/m.exec(text)?.[1] ?? [], name].flat().join('.');
    });
}

function mainClassOf(folder: string, script: string): string {
  const classes = mainClassesIn(folder);
  const chosen = classes.length === 1 ? classes[0] : STATED_MAIN.exec(script)?.[1];
  if (chosen) return chosen;
  const found = classes.length > 0 ? `several main classes: ${classes.join(', ')}` : 'no main class';
  throw invalidOption(
    `${join(folder, 'src/main')} has ${found}`,
    "Name the folder of the operator's own module, or state mainClass in its build file.",
  );
}

const isProgram = (module: string) =>
  mainClassesIn(module).length > 0 ||
  ['pom.xml', 'build.gradle', 'build.gradle.kts'].some((name) => QUARKUS.test(textOf(join(module, name))));

export async function javaPlan(named: string, { env }: Circumstances): Promise<Plan | undefined> {
  const folder = theOnly(javaModulesIn(named).filter(isProgram), named) ?? named;
  const project = mavenBuild(folder, env) ?? gradleBuild(folder, env);
  if (!project) return undefined;
  const java =
    (env['JAVA_HOME'] && findProgram(join(env['JAVA_HOME'], 'bin/java'), env)) ||
    requireProgram('java', env, 'Install a JDK to run this project, or set JAVA_HOME.');
  const isQuarkus = QUARKUS.test(project.script());
  // Reports a missing one before anything has started.
  if (!isQuarkus) mainClassOf(folder, project.script());

  const startArgs = async (tools: BuildTools) =>
    isQuarkus
      ? ['-jar', join(await project.packageQuarkus(tools), 'quarkus-app/quarkus-run.jar')]
      : ['-cp', await project.compile(tools), mainClassOf(folder, project.script())];
  return {
    kind: project.kind,
    watch: [{ path: project.top, ignore: [...OUTPUT, ...NOT_BUILT] }],
    generatesManifests: true,
    debugger: JDWP,
    // Java is started directly, because the build tools' own `run` tasks do not pass signals on.
    build: async (tools) => ({ program: java, args: await startArgs(tools), cwd: folder }),
  };
}
