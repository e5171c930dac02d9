import { type OptionTable, path, texts, toggle } from '../base/options/spec.js';
import { CHECK_GROUPS } from '../session/check-options.js';
import { GROUPS } from '../session/options.js';
import { SANDBOX_GROUPS } from '../session/sandbox.js';
import type { Command } from './command.js';

const allBut = (...groups: readonly string[]) =>
  GROUPS.filter((group) => group !== 'Check' && !groups.includes(group));

const json = (about: string): OptionTable => ({ json: toggle(about) });

export const COMMANDS: readonly Command[] = [
  {
    usage: 'run [operator]',
    about: 'Run an operator and restart it when it changes, or run a command once',
    groups: allBut('As kubectl proxy'),
    takesRest: true,
    ownFlags: json('Print the kubeconfig and the URLs as one line of JSON before the child starts'),
    examples: [
      ['run ./operator -- --zap-devel', 'An executable, a script or a project folder, with its arguments'],
      ['run --context dev -- kubectl get ns', 'Any command, once'],
      ['run --sandbox .', "On a local cluster, with the project's CRDs and webhooks"],
    ],
    load: () => import('./run.js'),
  },
  {
    usage: 'test [operator]',
    about: 'Start a sandbox and the operator, and run a test command against them',
    groups: allBut('As kubectl proxy'),
    sandbox: 'by default',
    takesRest: true,
    examples: [
      ['test -- kubectl kuttl test', 'The operator in this folder, and any command that reads KUBECONFIG'],
      ['test --rbac-check config/rbac -- go test ./test/e2e', 'Also fail if the role lacks a right'],
    ],
    load: () => import('./test.js'),
  },
  {
    usage: 'check [operator]',
    about: "Find an operator's bugs, by repeating a scenario with crashes, errors, lag and stale reads",
    groups: CHECK_GROUPS,
    sandbox: 'always',
    takesRest: true,
    examples: [
      ['check', 'The operator in this folder, with its samples: create, delete, create again'],
      ['check --step small.yaml --step large.yaml', 'Manifests to apply, or shell commands, in this order'],
      ['check --budget 10m --report check.html -- ./e2e.sh', 'One command as the scenario'],
    ],
    load: () => import('./check.js'),
  },
  {
    usage: 'init [path]',
    about: 'Write kdevproxy.yaml from what the project in this folder, or in that one, states',
    groups: [],
    ownFlags: { print: toggle('Print the file, and write nothing') },
    examples: [],
    load: () => import('./init.js'),
  },
  {
    usage: 'serve',
    about: 'Serve the cluster on a local port, in place of `kubectl proxy`',
    groups: allBut('Runner'),
    ownFlags: json('Print the ready line as JSON'),
    examples: [
      ['serve --port 8080', 'Plain HTTP, for curl and scripts'],
      ['serve --write-kubeconfig ~/.kube/dev.json', 'HTTPS and a token, for an IDE or k9s'],
    ],
    load: () => import('./serve.js'),
  },
  {
    usage: 'sandbox',
    about: 'Start real API servers behind a front that has the shape of Rancher',
    groups: SANDBOX_GROUPS,
    sandbox: 'always',
    ownFlags: {
      cluster: texts('Id of a downstream cluster (c-m-sandbox)'),
      writeKubeconfig: path('Write the kubeconfig to this file; it is removed at exit'),
      ...json('Print the kubeconfig and the clusters as one line of JSON'),
    },
    examples: [['sandbox --cluster c-m-east --cluster c-m-west', 'Two downstream clusters']],
    load: () => import('./sandbox.js'),
  },
  {
    usage: 'doctor',
    about: 'Check the way to the cluster step by step, and say what to do about a failure',
    groups: ['Target', 'Route', 'Guards', 'Identity'],
    ownFlags: json('Print the checks as JSON'),
    examples: [['doctor --context dev --bastion me@jump', 'With the flags that you give to `run`']],
    load: () => import('./doctor.js'),
  },
  {
    usage: 'clusters',
    about: "List the clusters that the context's Rancher knows",
    groups: ['Target', 'Route'],
    ownFlags: json('Print the list as JSON'),
    examples: [],
    load: () => import('./clusters.js'),
  },
  {
    usage: 'pin',
    about: "Store the cluster's identity in kdevproxy.yaml, so that no other is taken for it",
    groups: ['Target', 'Route'],
    examples: [['pin --context dev', 'From now on, refuse any other cluster under that name or URL']],
    load: () => import('./pin.js'),
  },
];
