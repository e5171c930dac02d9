import { writeFileSync } from 'node:fs';
import { delimiter, dirname, join, relative } from 'node:path';
import { type Environment, findProgram, findUp, requireProgram } from '../../base/processes/programs.js';
import type { BuildTools } from '../../runner/plan.js';
import type { Circumstances } from '../circumstances.js';
import { textOf } from '../sources.js';

/** What Maven and Gradle each do in their own way. */
export interface JavaBuild {
  readonly kind: string;
  /** The folder of the whole build, if the operator is one of its modules. */
  readonly top: string;
  /** Compiles, which also runs the CRD generator, and gives the class path. */
  compile(tools: BuildTools): Promise<string>;
  /** Quarkus writes the program's main class itself. Gives the folder with its output. */
  packageQuarkus(tools: BuildTools): Promise<string>;
}

function toolFor(folder: string, wrapper: string, name: string, env: Environment): string {
  const home = findUp(folder, wrapper);
  const hint = `Install ${name} to build this project, or add it to your PATH.`;
  return (home && findProgram(join(home, wrapper), env)) ?? requireProgram(name, env, hint);
}

/** The highest folder whose pom.xml lists this one as a module, however indirectly. */
function reactorOf(folder: string): string {
  const parent = dirname(folder) === folder ? undefined : findUp(dirname(folder), 'pom.xml');
  if (!parent) return folder;
  const modules = textOf(join(parent, 'pom.xml')).matchAll(/<module>\s*(.*?)\/?\s*<\/module>/g);
  return [...modules].some(([, path]) => join(parent, path!) === folder) ? reactorOf(parent) : folder;
}

export function mavenBuild(folder: string, { env, buildFlags = [] }: Circumstances): JavaBuild {
  const program = toolFor(folder, 'mvnw', 'mvn', env);
  const top = reactorOf(folder);
  const flags = ['--batch-mode', '--quiet', ...(top === folder ? [] : ['-pl', relative(top, folder), '-am'])];
  const maven = ({ run }: BuildTools, phase: string, ...more: string[]) =>
    run(`mvn ${phase}`, { program, args: [...flags, ...buildFlags, phase, ...more], cwd: top });
  return {
    kind: 'a Maven project',
    top,
    async compile(tools) {
      // Each module overwrites the file, and the operator's comes last.
      const file = join(tools.folder, 'classpath');
      const { cause } = tools;
      const isKnown = cause.type === 'saved' && !cause.paths.some((path) => path.endsWith('pom.xml'));
      const listing = ['dependency:build-classpath', '-DincludeScope=runtime', `-Dmdep.outputFile=${file}`];
      await maven(tools, 'process-classes', ...(isKnown ? [] : listing));
      return [join(folder, 'target/classes'), textOf(file).trim()].filter(Boolean).join(delimiter);
    },
    async packageQuarkus(tools) {
      await maven(tools, 'package', '-Dmaven.test.skip');
      return join(folder, 'target');
    },
  };
}

const CLASSPATH_TASK = `allprojects {
  pluginManager.withPlugin('java') {
    tasks.register('kdevproxyClasspath') {
      def classpath = project.sourceSets.main.runtimeClasspath
      def output = new File(project.property('kdevproxyClasspathFile'))
      dependsOn classpath
      doLast { output.text = classpath.asPath }
    }
  }
}`;

export function gradleBuild(folder: string, { env, buildFlags = [] }: Circumstances): JavaBuild {
  const program = toolFor(folder, 'gradlew', 'gradle', env);
  const gradle = ({ run }: BuildTools, label: string, ...args: string[]) =>
    run(`gradle ${label}`, {
      program,
      args: ['--quiet', '--console=plain', ...buildFlags, ...args],
      cwd: folder,
    });
  return {
    kind: 'a Gradle project',
    top: findUp(folder, 'settings.gradle') ?? findUp(folder, 'settings.gradle.kts') ?? folder,
    async compile(tools) {
      const [init, file] = [join(tools.folder, 'classpath.gradle'), join(tools.folder, 'classpath')];
      writeFileSync(init, CLASSPATH_TASK);
      await gradle(
        tools,
        'classes',
        '--init-script',
        init,
        `-PkdevproxyClasspathFile=${file}`,
        'kdevproxyClasspath',
      );
      return textOf(file);
    },
    async packageQuarkus(tools) {
      await gradle(tools, 'quarkusBuild', 'quarkusBuild');
      return join(folder, 'build');
    },
  };
}
