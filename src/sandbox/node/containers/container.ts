import { Readable } from 'node:stream';
import { onAbort } from '../../../base/abort.js';
import { ignore } from '../../../base/ignore.js';
import type { Container, Pod } from '../pod.js';
import { execRuleToPaste, type Subject } from '../rules/matching.js';
import type { CheckedExecRule, CheckedRule } from '../rules/rules.js';
import type { Invocation, RunningCommand } from './command.js';
import { answer, type Conversation, nowhere, type Stdio } from './exec.js';
import { Home } from './home.js';
import type { Host } from './host.js';
import { type Entry, Log, MAX_LOG_BYTES } from './log.js';
import { dial, portsNamedIn } from './ports.js';
import { keepProbing } from './probe.js';
import { ContainerProcess } from './process.js';

const EXEC_GRACE_MS = 1000;
const REFRESH_MS = 5000;

/** What a container needs of its Pod. */
export interface Surroundings {
  readonly pod: Pod;
  readonly folder: string;
  /** Aborts when the Pod has ended or is gone. */
  readonly ended: AbortSignal;
  localPort(port: number): number | undefined;
  /** The local port for each of the Pod's ports, by the name of its variable. */
  portVariables(): Promise<Record<string, string>>;
  onChange(): void;
}

/** One container of a Pod, as its rule makes it answer. */
export class RunningContainer {
  readonly name: string;
  readonly #host: Host;
  readonly #around: Surroundings;
  readonly #home: Home;
  readonly #commands = new Set<Promise<unknown>>();
  #process: ContainerProcess | undefined;
  /** All that the process was started from, or nothing while there should be none. */
  #recipe: string | undefined;

  constructor(name: string, around: Surroundings, host: Host) {
    this.name = name;
    this.#host = host;
    this.#around = around;
    this.#home = new Home(host, around.folder, name);
  }

  get spec(): Container {
    const { containers, initContainers = [] } = this.#around.pod.spec;
    return [...containers, ...initContainers].find(({ name }) => name === this.name)!;
  }

  get subject(): Subject {
    const { namespace, labels } = this.#around.pod.metadata;
    return { image: this.spec.image, namespace, labels };
  }

  get rule(): CheckedRule | undefined {
    return this.#host.rules.ruleFor(this.subject);
  }

  get process(): ContainerProcess | undefined {
    return this.#recipe === undefined ? undefined : this.#process;
  }

  /** Starts, replaces or ends the process, so that it is that of `rule`. */
  runAs(rule: CheckedRule | undefined): void {
    const recipe =
      rule?.run && JSON.stringify([rule.run, rule.ports, this.spec.image, this.#host.rules.folder]);
    if (recipe === this.#recipe) return;
    this.#recipe = recipe;
    this.#process?.kill();
    if (rule?.run) this.#process = this.#startProcess(rule.run, rule.name);
  }

  /** Nothing if no rule fits, or if there was no run before. */
  log(isPrevious: boolean): Log | undefined {
    if (this.process) return isPrevious ? this.process.previousLog : this.process.log;
    const { rule, subject } = this;
    if (!rule) {
      this.#host.rules.suggest(subject, 'logs', 'started');
      return undefined;
    }
    const log = new Log(isPrevious ? AbortSignal.abort() : this.#around.ended);
    const startedAt = Date.parse(this.#around.pod.status.startTime ?? '') || Date.now();
    log.append('stdout', Buffer.from(rule.logs?.replace(/\n?$/, '\n') ?? ''), startedAt);
    return log;
  }

  /** Nothing if no rule fits. */
  exec(args: readonly string[]): Conversation | undefined {
    const rule = this.#host.rules.execRuleFor(this.subject, args);
    if (rule) return (stdio, signal) => this.#answer(rule, args, stdio, signal);
    this.#host.rules.suggest(this.subject, 'exec', execRuleToPaste(args));
    return undefined;
  }

  /** Joins the process. Without one, the container's own command is answered as an exec, or else by the log. */
  attach(): Conversation | undefined {
    const { process: running, subject } = this;
    const { command = [], args = [], stdinOnce = false } = this.spec;
    const own = [...command, ...args];
    if (!running && this.#host.rules.execRuleFor(subject, own)) return this.exec(own);
    const log = this.log(false);
    if (!log) return undefined;
    return async (stdio, signal) => {
      const pass = ({ from, bytes }: Entry) => {
        // A process does not wait for a caller that has stalled.
        if (stdio[from].writableLength < MAX_LOG_BYTES) stdio[from].write(bytes);
      };
      if (!running) {
        log.tail().forEach(pass);
        return 0;
      }
      if (running.stdin?.writable) stdio.stdin.pipe(running.stdin, { end: stdinOnce });
      log.on('entry', pass);
      await log.untilEnded(signal);
      log.off('entry', pass);
      return 0;
    };
  }

  async close(): Promise<void> {
    this.#process?.kill();
    await Promise.allSettled([this.#process?.over, ...this.#commands]);
    await this.#home.close();
  }

  async #start(invocation: Invocation): Promise<RunningCommand> {
    return this.#home.start(this.#around.pod, invocation, await this.#around.portVariables());
  }

  async #answer(
    rule: CheckedExecRule,
    args: readonly string[],
    stdio: Stdio,
    left: AbortSignal,
  ): Promise<number> {
    const { name: pod, namespace = '' } = this.#around.pod.metadata;
    const over = new AbortController();
    const unlisten = [left, this.#around.ended].map((each) => onAbort(each, () => over.abort()));
    const call = { args, namespace, pod, container: this.name, signal: over.signal };
    const answering = answer(rule, call, stdio, (run) => this.#start({ run, args, graceMs: EXEC_GRACE_MS }));
    // A user's function might never return, so only commands are waited for at the end.
    if (typeof rule.run === 'string') this.#commands.add(answering);
    try {
      return await answering;
    } finally {
      this.#commands.delete(answering);
      for (const stop of unlisten) stop();
    }
  }

  #startProcess(run: string, ruleName: string): ContainerProcess {
    const { spec } = this.#around.pod;
    const { namespace, name } = this.#around.pod.metadata;
    const complain = (what: string) =>
      this.#host.warn(`the process of the Pod ${namespace}/${name} (${ruleName}) ${what}`);
    let hasFailed = false;
    const plan = {
      restartPolicy: this.spec.restartPolicy ?? spec.restartPolicy,
      takesInput: this.spec.stdin ?? false,
      start: () => {
        const graceMs = (spec.terminationGracePeriodSeconds ?? 0) * 1000;
        this.#home.forgetVariables();
        return this.#start({ run, args: [], graceMs });
      },
      attend: (setReady: (ready: boolean) => void, signal: AbortSignal) => {
        const refresher = setInterval(
          () => void this.#home.refresh(this.#around.pod).catch(ignore),
          REFRESH_MS,
        );
        onAbort(signal, () => clearInterval(refresher));
        const probe = this.spec.readinessProbe;
        if (!probe) return setReady(true);
        const probed = {
          setReady,
          localPort: (port: number | string) => this.#probedPort(port),
          exec: (command: readonly string[], timeout: AbortSignal) =>
            this.#probeByExec(run, command, timeout),
          onStuck: (reason: string) => complain(`does not pass its readiness probe: ${reason}`),
        };
        void keepProbing(probe, probed, signal);
      },
      onChange: () => this.#around.onChange(),
      // Its output is not quoted: it may hold a Secret's value.
      onFailure: (how: string, log?: Log) => {
        if (!hasFailed)
          complain(log ? `${how}. See why with: kubectl logs -n ${namespace} ${name} -c ${this.name}` : how);
        hasFailed = true;
      },
    };
    return new ContainerProcess(plan, this.#process);
  }

  #probedPort(port: number | string): number {
    const number =
      typeof port === 'number' ? port : this.spec.ports?.find(({ name }) => name === port)?.containerPort;
    const local = this.#around.localPort(number ?? 0);
    if (!local) throw new Error(`the container has no port ${port}`);
    return local;
  }

  /** The probe's command is the Pod's, so only a rule answers it. Without one, a port that `run` names must be open. */
  async #probeByExec(run: string, command: readonly string[], signal: AbortSignal): Promise<void> {
    const rule = this.#host.rules.execRuleFor(this.subject, command);
    if (rule) {
      const stdio = { stdin: Readable.from([]), stdout: nowhere(), stderr: nowhere() };
      const exitCode = await this.#answer(rule, command, stdio, signal);
      if (exitCode !== 0) throw new Error(`${rule.name} gave status ${exitCode}`);
      return;
    }
    const named = portsNamedIn(run).map((port) => this.#probedPort(port));
    if (named.length > 0) await Promise.any(named.map(async (port) => (await dial(port)).destroy()));
  }
}
