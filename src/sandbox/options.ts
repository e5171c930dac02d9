import * as v from 'valibot';
import {
  formOf,
  JSON_TEXT,
  jsonMapping,
  type OptionsOf,
  type OptionSpec,
  path,
  text,
  toggle,
} from '../base/options/spec.js';
import type { PodRule } from './node/rules/rules.js';

const sandboxOnly = true;
const MAX_NODES = 100;

const jsonRules = (properties: object) => ({
  type: ['array', 'null'],
  items: { type: 'object', properties, additionalProperties: false },
});
const about = (description: string, schema: object = JSON_TEXT) => ({ description, ...schema });

const pods: OptionSpec<readonly PodRule[]> = {
  type: 'mapping',
  about: 'Rules by which Pods answer exec, logs and ports, or run as local processes',
  sandboxOnly,
  // `parseRules` checks each rule, because its errors name the rule.
  form: formOf(
    v.custom<readonly PodRule[]>(Array.isArray),
    'a list of rules, each beginning with "- "',
    jsonRules({
      image: about('Fits containers with this image, a glob'),
      labels: about('Fits Pods with all of these labels', jsonMapping(JSON_TEXT)),
      namespace: about('Fits Pods in this namespace'),
      exec: jsonRules({
        command: about('A regular expression over the arguments, joined by spaces'),
        stdout: JSON_TEXT,
        stderr: JSON_TEXT,
        exitCode: { type: 'integer', minimum: 0, maximum: 255 },
        run: about('A command for sh that gives the answer. It gets stdin, and the arguments as "$@"'),
      }),
      logs: about("The container's log"),
      ports: about("For a container's port, a port of 127.0.0.1", jsonMapping({ type: 'integer' })),
      run: about('A command for sh, started once for each Pod'),
    }),
  ),
};

const nodes: OptionSpec<number> = {
  type: 'number',
  about: 'How many nodes each cluster has',
  sandboxOnly,
  form: formOf(
    v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(MAX_NODES)),
    `a whole number from 1 to ${MAX_NODES}`,
    { type: ['integer', 'null'], minimum: 1, maximum: MAX_NODES },
  ),
};

/** What kind of clusters a sandbox has. */
export const SANDBOX_OPTIONS = {
  controllers: toggle('Run the controller manager and a simulated node in each cluster', { sandboxOnly }),
  nodes,
  pods,
  state: path('Keep the clusters in this folder, from one start to the next', {
    sandboxOnly,
    neverEmpty: true,
  }),
  kubernetesVersion: text('The release of Kubernetes, such as 1.33', { sandboxOnly, neverEmpty: true }),
};

export type SandboxSettings = OptionsOf<typeof SANDBOX_OPTIONS>;

/** Nodes, and rules for Pods, would mean nothing without them. */
export const wantsControllers = (settings: SandboxSettings): boolean =>
  settings.controllers ?? (settings.nodes !== undefined || settings.pods !== undefined);
