import { join, relative } from 'node:path';
import { attempt } from '../../base/attempt.js';
import { codeOf, explain, KdevproxyError } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import { someOf } from '../../base/launch-cause.js';
import type { Command, Environment } from '../../base/processes/programs.js';
import { Turns } from '../../base/turns.js';
import type { BuildTools, Plan } from '../../runner/plan.js';
import type { Circumstances } from '../circumstances.js';
import { hashOf, keptPath } from '../kept.js';
import { Backup } from './backup.js';
import { GeneratorRecord, inputIn, projectFiles } from './inputs.js';

export interface GeneratorSpec {
  readonly label: string;
  readonly cwd: string;
  /** Throws if its program is missing. */
  readonly command: () => Command;
  /** The user named it. Its inputs are then a guess, and its failure is the build's. */
  readonly isAsked: boolean;
  /** What it makes is there already, so a build can do without it. */
  readonly hasOutput: boolean;
}

interface Progress {
  /** To tell whether it must run takes a while, and mostly it need not. It waits for the work that this begins. */
  readonly onLongCheck: () => Promise<void>;
  /** It has begun to run. */
  readonly onRun: () => void;
}

/** The programs of one project take turns, so that the second finds the work done. */
const shared = new Map<string, { record: GeneratorRecord; turns: Turns; hasFailed?: boolean }>();

export function userGenerator({
  generate,
  generateIn = process.cwd(),
}: Circumstances): GeneratorSpec | undefined {
  if (typeof generate !== 'string') return undefined;
  const command = () => ({ program: '/bin/sh', args: ['-c', generate], cwd: generateIn });
  return { label: generate, cwd: generateIn, command, isAsked: true, hasOutput: false };
}

/** Outside Go nothing tells what a generator reads, so the user's runs before every build. */
export function withGenerateCommand(plan: Plan, circumstances: Circumstances): Plan {
  const generator = userGenerator(circumstances);
  if (!generator || plan.takesGenerateCommand) return plan;
  return {
    ...plan,
    generatesManifests: true,
    async build(tools) {
      await tools.run(generator.label, generator.command());
      return plan.build(tools);
    },
  };
}

/** Runs a Go project's generator when its inputs have changed. */
export class Generator {
  readonly #shared: NonNullable<ReturnType<typeof shared.get>>;
  #backup: Backup | undefined;
  /** How it last ended. Work that is still up to date counts as done now. */
  #outcome: 'worked' | 'failed' | undefined;

  constructor(
    private readonly spec: GeneratorSpec,
    private readonly root: string,
    private readonly env: Environment,
  ) {
    const path = keptPath('generators', hashOf([root, spec.cwd, spec.label].join('\0')), env);
    this.#shared = shared.get(path) ?? { record: new GeneratorRecord(root, path), turns: new Turns() };
    shared.set(path, this.#shared);
  }

  update(tools: BuildTools, { onLongCheck, onRun }: Progress): Promise<void> {
    const { cause } = tools;
    return this.#shared.turns.take(async () => {
      const saved = cause.type === 'saved' ? cause.paths : undefined;
      const { record } = this.#shared;
      // The user's command may read anything, such as a schema.
      const isOtherInput = (path: string) => !path.endsWith('.go') && !record.isOutput(path);
      const mayBeDue = cause.type === 'asked' || !this.#outcome || saved?.some(isOtherInput);
      if (this.spec.isAsked && mayBeDue) return this.#run(tools, onRun);
      const meanwhile = !saved && record.isLarge ? onLongCheck() : undefined;
      if (await record.isOutdated(saved)) {
        await meanwhile?.catch(ignore);
        return this.#run(tools, onRun);
      }
      this.#outcome ??= this.#shared.hasFailed ? 'failed' : 'worked';
    });
  }

  async #run(tools: BuildTools, onRun: () => void): Promise<void> {
    const { label, command, isAsked, hasOutput } = this.spec;
    const { record } = this.#shared;
    const files = await projectFiles(this.root);
    const before = await record.look(files);
    const backup = (this.#backup ??= new Backup(join(tools.folder, '.backup/pack')));
    await backup.take(files, !isAsked);
    let failure: unknown;
    try {
      const running = tools.run(label, command());
      onRun();
      await running;
    } catch (error) {
      failure = error;
    }
    const touched = backup.touchedAmong(await projectFiles(this.root));
    const loss = isAsked ? undefined : this.#undoLosses(backup, touched, !!failure, tools);
    failure ??= loss;
    // Once it has worked on this machine, a failure is the code's and must not be passed over.
    if (failure && (this.#outcome === 'worked' || !hasOutput || codeOf(failure) === 'ABORTED')) throw failure;
    record.note(before, touched);
    this.#shared.hasFailed = !!failure;
    this.#outcome = failure ? 'failed' : 'worked';
    if (!failure) return record.store();
    const reason = explain(failure).replace(/^the build failed: |\.$/g, '');
    tools.logger.warn(
      `the generator could not run: ${reason}. Building with the generated files that are there, which may be out of date. --no-generate skips it.`,
    );
  }

  /** Gives an error if it emptied a file, as a recipe does whose tool is missing. */
  #undoLosses(backup: Backup, touched: readonly string[], hasFailed: boolean, { logger }: BuildTools) {
    const { label } = this.spec;
    const { emptied, removed } = backup.restore(touched, hasFailed);
    if (removed.length > 0)
      logger.warn(
        `put back ${someOf(removed)}, which went while ${label} ran. Delete what is obsolete yourself.`,
      );

    // What is not its own earlier work may have been edited by hand.
    const replaced = touched.filter((path) => {
      const before = !inputIn(path, this.root) && backup.replacedIn(path);
      return before && !this.#shared.record.wrote(path, before.toString());
    });
    if (replaced.length > 0) {
      const folder = keptPath('replaced', new Date().toISOString().replaceAll(':', '-'), this.env);
      attempt(() => {
        for (const path of replaced) backup.copy(path, join(folder, relative(this.root, path)));
        logger.info(`${someOf(replaced)} changed while ${label} ran; what was there is kept in ${folder}`);
      });
    }
    if (emptied.length === 0) return undefined;
    return new KdevproxyError(
      'COMMAND_FAILED',
      `the build failed: ${label} emptied ${someOf(emptied)}, which was put back`,
      {
        hint: 'A tool that it calls may be missing.',
      },
    );
  }
}
