import { stripVTControlCharacters } from 'node:util';
import { type Logger, onceEach } from '../base/logger.js';

/** What is further from the end than this is not why the operator ended. */
const LAST_LINES = 60;
const KEPT_CHARACTERS = 64 * 1024;

interface Cause {
  /** As clients and runtimes print it. A group is the name that the hint needs, and can hold no secret. */
  readonly signs: readonly RegExp[];
  readonly hint: (name: string | undefined) => string | undefined;
}

const POD_HINT = "the operator looks for a pod's files and variables. Add --in-pod or --deployment NAME.";
const NAME = '([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|[A-Z]{4,}(?<!ERROR|FATAL|INFO|WARN|WARNING|DEBUG))';
const QUOTE = String.raw`\\?["'\`$]?`;

const CAUSES: readonly Cause[] = [
  {
    signs: [
      /no matches for kind \\?"(\w+)/,
      /the server could not find the requested resource|404 page not found|HTTP-Code: 404|Exception: \(404\)/,
    ],
    hint: (kind) =>
      `the cluster does not serve ${kind ? `the kind ${kind}` : 'something that the operator asked for'}. Install its CRD with --crds, which takes a file, a folder or, for another project's, an https:// URL.`,
  },
  {
    signs: [
      new RegExp(
        `\\b${NAME}${QUOTE}(?: env\\w*)?(?: var\\w*)?(?: is| was)? (?:must be (?:set|defined|provided|specified)|not (?:set|defined|found|present)|required|missing|empty|unset)`,
      ),
      new RegExp(`\\b${NAME}: (?:parameter (?:null or )?not set|unbound variable)`),
      new RegExp(
        `(?:[Mm]issing|[Rr]equired|[Uu]nable to (?:find|get)|[Nn]o)[a-z ]* (?:env|var|key)[a-z ]*:? ${QUOTE}${NAME}\\b`,
      ),
      new RegExp(`(?:[Mm]issing|[Uu]nable to (?:find|get)) ${QUOTE}${NAME}${QUOTE} (?:env|var)`),
      new RegExp(`KeyError: '${NAME}'`),
    ],
    hint: (name) =>
      name?.startsWith('KUBERNETES_SERVICE_')
        ? POD_HINT
        : `the operator seems to lack the variable ${name}. Set it with -e ${name}=VALUE, or take its Deployment's with --deployment NAME.`,
  },
  {
    signs: [
      /:(\d{2,5}): bind: address already in use|EADDRINUSE\b.*:(\d{2,5})\b|', (\d{2,5})[^)\n]*\): .*address already in use/,
      /[Aa]ddress already in use/,
    ],
    hint: (port) =>
      `${port ? `port ${port}` : 'a port that the operator listens on'} is in use, perhaps by another copy of it. Stop that program, or give the operator another port.`,
  },
  {
    signs: [/ is forbidden: User |Exception: \(403\)|HTTP-Code: 403|APIForbiddenError/],
    hint: () =>
      "the cluster refused one of the operator's calls. Give its identity that right: --rbac-out FILE writes a role for all that it calls.",
  },
  {
    signs: [/unable to find leader election namespace|namespace not found for current environment/],
    hint: () =>
      'the operator elects a leader, and only a pod tells it in which namespace. Turn leader election off, as with --add-arg=--leader-elect=false. On Linux with bubblewrap, --in-pod or --deployment NAME gives it that file.',
  },
  {
    signs: [/leader ?election lost/],
    hint: () =>
      'the operator lost its Lease. After a breakpoint that is to be expected: turn leader election off. If a deployed copy took it, use --deployment NAME.',
  },
  {
    signs: [
      /unable to load in-cluster configuration|Service host\/port is not set|secrets\/kubernetes\.io\/serviceaccount\/\S+ no such file/,
    ],
    hint: () => POD_HINT,
  },
  {
    signs: [/serving-certs\/tls\.\w+: no such file/],
    hint: () =>
      "the operator's webhook server has no certificate. Name its webhook configurations with --webhooks PATH, and on a real cluster add --intercept to get their calls. Or turn it off, in kubebuilder with -e ENABLE_WEBHOOKS=false.",
  },
  {
    signs: [/acquiring secret to update certificates: \w+ \\?"([\w.-]+)\\?" not found/],
    hint: (secret) =>
      `the operator keeps its certificate in the Secret ${secret}, which the cluster lacks. On a sandbox, give its manifests with --apply PATH --deployment NAME. On another cluster, install it first and add --deployment NAME.`,
  },
  {
    signs: [/flag provided but not defined: (-[\w.-]+)|unknown flag: (--[\w.-]+)/],
    hint: (flag) =>
      `the operator does not know the flag ${flag}. Arguments after -- replace those that were worked out.`,
  },
  // A fault in its own code, which outranks an error that it logged earlier and survived.
  {
    signs: [/^panic: runtime error|^\w*(?:Type|Reference|Attribute|Name|Syntax)Error\b|NullPointerException/],
    hint: () => undefined,
  },
];

/** The cause that its output names last. Within one line, the first in our list wins. */
export function crashHint(output: string): string | undefined {
  const lines = stripVTControlCharacters(output).trimEnd().split('\n').slice(-LAST_LINES);
  for (const line of lines.toReversed()) {
    for (const { signs, hint } of CAUSES) {
      const match = signs.map((sign) => sign.exec(line.slice(0, 4096))).find(Boolean);
      if (match) return hint(match.slice(1).find(Boolean));
    }
  }
  return undefined;
}

const SERVICE_NAME =
  /(?<![\w-])([a-z0-9-]{1,63})\.([a-z0-9-]{1,63})\.svc\b(?:[\w.]*(?::|', port=)(\d{2,5})\b)?/;
const FAILED_LOOKUP =
  /no such host|server misbehaving|ENOTFOUND|EAI_AGAIN|not known|name resolution|(not|to) resolve|UnknownHost|dns error|failed to lookup|lookup \S+ on /i;

export function lookupHint(output: string): string | undefined {
  if (!output.includes('.svc')) return undefined;
  const line = output.split('\n').find((each) => FAILED_LOOKUP.test(each) && SERVICE_NAME.test(each));
  const [, service, namespace, port = 'PORT'] = SERVICE_NAME.exec(line ?? '') ?? [];
  if (!service) return undefined;
  if (service === 'kubernetes' && namespace === 'default') return POD_HINT;
  return `the operator could not look up ${service}.${namespace}.svc, a name that only the cluster knows. Add --cluster-network, or put that Service on a local port with --forward ${namespace}/${service}:${port}.`;
}

/** Reads an operator's output for troubles that one of our flags would end. It gives each hint once. */
export class Hints {
  readonly #warn: (hint: string) => void;
  #tail = '';
  readonly #hasClusterNetwork: () => boolean;
  #watchesLookups = true;

  constructor(logger: Logger, hasClusterNetwork: () => boolean) {
    this.#warn = onceEach(logger);
    this.#hasClusterNetwork = hasClusterNetwork;
  }

  hear(text: string): void {
    const newLines = this.#tail.slice(this.#tail.lastIndexOf('\n') + 1) + text;
    this.#tail = (this.#tail + text).slice(-KEPT_CHARACTERS);
    const hint =
      this.#watchesLookups && text.includes('\n') && !this.#hasClusterNetwork() && lookupHint(newLines);
    if (!hint) return;
    this.#watchesLookups = false;
    this.#warn(hint);
  }

  exited(hasCrashed: boolean): void {
    const hint = hasCrashed && crashHint(this.#tail);
    this.#tail = '';
    if (hint) this.#warn(hint);
  }
}
