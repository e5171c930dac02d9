import { existsSync, realpathSync } from 'node:fs';
import { basename, join } from 'node:path';
import { findProgram, isFolder, requireProgram } from '../../base/processes/programs.js';
import type { BuildTools, Plan } from '../../runner/plan.js';
import type { Circumstances } from '../circumstances.js';
import { JDWP } from '../debuggers.js';
import { textOf } from '../sources.js';
import type { Candidate, Language } from '../survey/candidate.js';
import { EXAMPLES, type Tree } from '../survey/tree.js';
import { gradleBuild, mavenBuild } from './builds.js';

const NOT_BUILT = ['**/src/test/', '.gradle/', '.kotlin/', '.settings/', '.classpath', '.project', '/bin/'];
/** Every module has its output, but a package under src can have such a name too. */
const OUTPUT = ['target/', 'build/', '!**/src/**/target/', '!**/src/**/build/'];
const QUARKUS = /quarkus-maven-plugin|id\s*\(?["']io\.quarkus["']/;
/** As the plugins of Maven, Spring and Gradle spell it. A `${property}` does not match. */
const STATED_MAIN =
  /(?:[mM]ain-?[cC]lass(?:Name)?|start-class)(?:>|\s*=|\.set\()\s*["']?([\w.]+\.\w+)\s*["'<]/;
const DECLARES_MAIN = /\bvoid\s+main\s*\(|^fun\s+main\s*\(/m;

const BUILD_FILES = /^(pom\.xml|(build|settings)\.gradle(\.kts)?)$/;
/** Where a build with the fabric8 generator, or with Quarkus, writes the CRDs. */
const CRD_OUTPUT = {
  maven: { fabric8: 'target/classes/META-INF/fabric8', quarkus: 'target/kubernetes' },
  gradle: { fabric8: 'build/classes/java/main/META-INF/fabric8', quarkus: 'build/kubernetes' },
};

const scriptOf = (module: string, tree: Tree) =>
  tree
    .filesIn([module], BUILD_FILES)
    .map((file) => tree.text(file))
    .join('\n');

const modulesIn = (folder: string, tree: Tree) =>
  tree.has(folder, BUILD_FILES)
    ? tree
        .folders(folder, (name) => /^(src|build|buildSrc)$/.test(name) || EXAMPLES.test(name))
        .filter((each) => tree.has(each, BUILD_FILES))
    : [];

/** After its shutdown hooks, the JVM waits 0.3 s for any thread that is blocked on a socket. Java 22 can do without. */
function quickExitFlags(java: string): string[] {
  const release = textOf(join(realpathSync(java), '../../release'));
  return Number(/^JAVA_VERSION="(\d+)/m.exec(release)?.[1]) >= 22
    ? ['-XX:UserThreadWaitAttemptsAtExit=0']
    : [];
}

/** Without a main class it is a Quarkus project, which writes its own. */
async function javaPlan(
  folder: string,
  mainClass: string | undefined,
  circumstances: Circumstances,
): Promise<Plan> {
  const { env } = circumstances;
  const project = existsSync(join(folder, 'pom.xml'))
    ? mavenBuild(folder, circumstances)
    : gradleBuild(folder, circumstances);
  const java =
    (env['JAVA_HOME'] && findProgram(join(env['JAVA_HOME'], 'bin/java'), env)) ||
    requireProgram('java', env, 'Install a JDK to run this project, or set JAVA_HOME.');
  const startArgs = async (tools: BuildTools) =>
    mainClass
      ? ['-cp', await project.compile(tools), mainClass]
      : ['-jar', join(await project.packageQuarkus(tools), 'quarkus-app/quarkus-run.jar')];
  return {
    kind: project.kind,
    watch: [{ path: project.top, ignore: [...OUTPUT, ...NOT_BUILT] }],
    generatesManifests: true,
    debugger: JDWP,
    // Java is started directly, because the build tools' own `run` tasks do not pass signals on.
    build: async (tools) => ({
      program: java,
      args: [...quickExitFlags(java), ...(await startArgs(tools))],
      cwd: folder,
    }),
  };
}

function programsOfModule(folder: string, isNamed: boolean, tree: Tree): Candidate[] {
  const script = scriptOf(folder, tree);
  const candidate = (mainClass: string | undefined, code = '', file?: string): Candidate => ({
    language: 'java',
    folder,
    file,
    names: [basename(folder), ...(mainClass ? [mainClass] : [])],
    code,
    standing: isNamed ? 'usual' : undefined,
    plan: (circumstances) => javaPlan(folder, mainClass, circumstances),
  });
  if (QUARKUS.test(script) && isFolder(join(folder, 'src/main'))) return [candidate(undefined)];
  const classes = tree
    .sourcesIn(join(folder, 'src/main'), /\.(java|kt)$/)
    .filter((path) => DECLARES_MAIN.test(textOf(path)))
    .map((path) => {
      const text = textOf(path);
      const name = basename(path)
        .replace(/\.java$/, '')
        .replace(/\.kt$/, 'Kt');
      return { name: [/^\s*package\s+([\w.]+)/m.exec(text)?.[1] ?? [], name].flat().join('.'), text, path };
    });
  const stated = STATED_MAIN.exec(script)?.[1];
  if (stated && classes.length !== 1 && isFolder(join(folder, 'src/main'))) {
    const own = classes.find(({ name }) => name === stated);
    return [candidate(stated, own?.text, own?.path)];
  }
  return classes.map(({ name, text, path }) => candidate(name, text, path));
}

export const JAVA: Language = {
  marks: BUILD_FILES,
  hasModules: true,
  programsIn: (folder, tree) =>
    modulesIn(folder, tree).flatMap((module) => programsOfModule(module, module === folder, tree)),
};

function crdOutputOf(module: string, tree: Tree): string[] {
  const script = scriptOf(module, tree);
  const { fabric8, quarkus } = CRD_OUTPUT[tree.has(module, /^pom\.xml$/) ? 'maven' : 'gradle'];
  if (script.includes('quarkus-operator-sdk')) return [join(module, quarkus)];
  // One that is told where to write keeps its CRDs among the sources, where the search finds them.
  const generates =
    /crd-generator-(apt|maven-plugin)/.test(script) &&
    !/crd\.output\.dir|crd-generator-maven-plugin((?!<\/plugin>)[^])*<outputDirectory>/.test(script);
  return generates || (script && isFolder(join(module, fabric8))) ? [join(module, fabric8)] : [];
}

/** Where the build of the module in `folder`, or of one below `top` that it depends on, writes CRDs. */
export function generatedCrds(folder: string, top: string, tree: Tree): string[] {
  const script = scriptOf(folder, tree);
  const isUsed = (module: string) =>
    !isFolder(join(folder, 'src/main')) ||
    new RegExp(`[-:>]${basename(module).replace(/\W/g, '.')}[<'"]`).test(script);
  const own = crdOutputOf(folder, tree);
  if (own.length > 0 || !script) return own;
  return modulesIn(top, tree).flatMap((module) => (isUsed(module) ? crdOutputOf(module, tree) : []));
}
