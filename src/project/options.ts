import * as v from 'valibot';
import {
  amount,
  formOf,
  JSON_TEXT,
  jsonMapping,
  type OptionSpec,
  type OptionsOf,
  type OptionTable,
  path,
  port,
  text,
  texts,
  toggle,
} from '../base/options/spec.js';
import { ENVIRONMENT_OPTIONS } from '../runner/environment/options.js';

/** What differs from one program of a project to the next. */
const PROGRAM_OPTIONS = {
  operator: path('What to run when no path is given: a folder or a file', { neverEmpty: true }),
  /** `$(NAME)` stands for the operator's variable of that name, as in a Deployment. */
  args: texts("The operator's arguments, in place of those that the project states"),
  buildFlags: texts('Flag for go build, cargo build, mvn or gradle'),
  /** Run through `sh -c` in the working folder. */
  build: text('Shell command that builds the operator'),
  generate: {
    ...toggle("Shell command in place of the project's generator; --no-generate runs none", {
      onByDefault: true,
    }),
    form: formOf(v.union([v.boolean(), v.string()]), 'a shell command, or false', JSON_TEXT),
  },
  /** It turns `debug` on, unless that is false. 0 is a free port. */
  debugPort: port("The debugger's port (its usual one)"),
};

export const ENTRY_OPTIONS = {
  ...PROGRAM_OPTIONS,
  env: ENVIRONMENT_OPTIONS.env,
  deployment: text('The Deployment that it stands in for', { neverEmpty: true }),
  container: text("The Deployment's container", { neverEmpty: true }),
} satisfies OptionTable;

/** One of `operators`. */
export type OperatorEntry = OptionsOf<typeof ENTRY_OPTIONS>;
type Operators = Readonly<Record<string, OperatorEntry>>;

const operators: OptionSpec<Operators> = {
  type: 'mapping',
  about: 'Several programs by name, to run at once',
  // Each entry is checked when it is read, so that a mistake is named with its place.
  form: formOf(
    v.record(v.string(), v.looseObject({})),
    'a mapping of names to settings, such as manager: { operator: cmd/manager }',
    jsonMapping({
      type: 'object',
      additionalProperties: false,
      properties: Object.fromEntries(
        Object.entries(ENTRY_OPTIONS).map(([name, { form }]) => [name, form.jsonSchema]),
      ),
    }),
  ),
};

/** How the operator is built, started and stopped, and what is taken from its folder. */
export const PROJECT_OPTIONS = {
  ...PROGRAM_OPTIONS,
  addArg: texts("Argument to add after the operator's others"),
  operators,
  only: texts('Start only this one of the `operators` in kdevproxy.yaml', { neverEmpty: true }),
  /** Seconds between SIGTERM and SIGKILL. */
  grace: amount('Seconds between SIGTERM and SIGKILL (10)'),
  /** Delve, Node's inspector, debugpy or JDWP, on loopback. */
  debug: toggle("Start the operator under its language's debugger"),
  detect: toggle("Take the project's CRDs, webhooks, arguments and Deployment; --no-detect does not", {
    onByDefault: true,
  }),
};

export type ProjectOptions = OptionsOf<typeof PROJECT_OPTIONS>;
