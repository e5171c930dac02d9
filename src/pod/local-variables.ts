import type { Variables } from './variables.js';

/** They name places in the image, and would break a program that runs outside it. */
const PLACES = /^(?:PATH|HOME|TMPDIR|PWD|SHELL|XDG_(?:\w+_(?:HOME|DIRS?)))$/;

/** Each makes a loader, a runtime or a common tool run other code than the program's, or look for its own elsewhere. */
const LOADS_CODE = [
  /^(?:LD|DYLD)_(?:\w*(?:PRELOAD|LIBRARY_PATH|LIBRARIES|FRAMEWORK_PATH|ROOT_PATH)\w*|AUDIT|DEBUG\w*|PROFILE\w*)$/,
  /^(?:GCONV_PATH|LOCPATH|GLIBC_TUNABLES|OPENSSL_(?:CONF|ENGINES|MODULES))$/,
  /^(?:BASH_ENV|ENV|BASH_FUNC_.*|SHELLOPTS|BASHOPTS|PS4|IFS|CDPATH|ZDOTDIR)$/,
  /^(?:_?JAVA_(?:TOOL_)?OPTIONS|(?:JDK|IBM|OPENJ9)_JAVA_OPTIONS|JAVA_OPTS(?:_APPEND)?|JAVA_HOME|CLASSPATH)$/,
  /^(?:MAVEN_(?:OPTS|ARGS)|GRADLE_OPTS|LOADER_PATH)$/,
  /^(?:NODE_(?:OPTIONS|PATH)|BUN_OPTIONS|npm_config_.*|NPM_CONFIG_.*)$/,
  /^(?:PYTHON(?:PATH|HOME|STARTUP|USERBASE|INSPECT|BREAKPOINT|WARNINGS|PLATLIBDIR|EXECUTABLE|PYCACHEPREFIX)|VIRTUAL_ENV)$/,
  /^ANSIBLE_(?:CONFIG|HOME|LIBRARY|PYTHON_INTERPRETER|\w+_PLUGINS|(?:ROLES|COLLECTIONS)_PATHS?)$/,
  /^(?:RUBY(?:OPT|LIB)|GEM_(?:HOME|PATH)|PERL5?(?:OPT|LIB|DB))$/,
  /^(?:DOTNET_(?:STARTUP_HOOKS|ADDITIONAL_DEPS|SHARED_STORE|ROOT)|COR(?:ECLR)?_(?:ENABLE_PROFILING|PROFILER\w*))$/,
  /^(?:GO(?:FLAGS|ROOT|TOOLCHAIN)|RUSTC(?:_\w*WRAPPER)?|RUSTFLAGS|CARGO_TARGET_\w+_RUNNER)$/,
  /^(?:GIT_(?:SSH(?:_COMMAND)?|ASKPASS|EXEC_PATH|PROXY_COMMAND|CONFIG\w*)|SSH_ASKPASS|HELM_PLUGINS)$/,
];

/** `ENV=production` is common, and only an interactive shell reads a file that it names. */
const loadsCode = (name: string, value: string) =>
  LOADS_CODE.some((pattern) => pattern.test(name)) && (name !== 'ENV' || /[/$`]/.test(value));

/** Those of a container's variables that a process on this machine may get, and the names to tell the user of. */
export function forThisMachine(variables: Variables): { kept: Record<string, string>; leftOut: string[] } {
  const entries = [...variables].filter(([name]) => !PLACES.test(name));
  return {
    kept: Object.fromEntries(entries.filter(([name, value]) => !loadsCode(name, value))),
    leftOut: entries.filter(([name, value]) => loadsCode(name, value)).map(([name]) => name),
  };
}
