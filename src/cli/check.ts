import { invalidOption } from '../base/errors.js';
import { printable, shellWord } from '../base/logger.js';
import { listOf } from '../base/options/options.js';
import { runCheck } from '../check/check.js';
import { REPLAY_ONLY, UNUSABLE } from '../check/options.js';
import { type CheckReport, hasPassed } from '../check/report/report.js';
import { describeFinding, summaryOf } from '../check/report/words.js';
import { hideInCommand } from '../check/scenario.js';
import { resolveRemotes } from '../cluster/kubeconfig/resolve.js';
import { without } from '../session/options.js';
import { programOptions } from './child-hooks.js';
import type { Invocation } from './command.js';
import { ask, chooser } from './questions.js';
import { tellOfAddresses } from './ready-line.js';
import { stopSignal } from './signals.js';

const SHOWN_INCONCLUSIVE = 5;
/** Flags that say which trials run, or where their report goes. */
const NOT_FOR_REPLAY = /^--(?:pattern|jobs|budget|shard|report|replay)(=|$)/;

function replayCommand(id: string): string {
  const typed = process.argv.slice(2);
  const split = typed.includes('--') ? typed.indexOf('--') : typed.length;
  const kept = typed
    .slice(0, split)
    .filter(
      (word, index) => !NOT_FOR_REPLAY.test(word) && NOT_FOR_REPLAY.exec(typed[index - 1] ?? '')?.[1] !== '',
    );
  const words = ['kdevproxy', ...kept, '--replay', id, ...typed.slice(split)];
  return words.map((word) => shellWord(hideInCommand(word))).join(' ');
}

/** `--context` names a cluster of the sandbox. Someone who names one of their own expects something else. */
async function refuseRealContexts({ flags, settings }: Invocation): Promise<void> {
  if (flags.sandbox) return;
  for (const context of flags.context ? listOf(settings.contexts) : []) {
    if (!(await resolveRemotes({ contexts: context }).catch(() => undefined))) continue;
    throw invalidOption(
      `check resets its clusters, so it runs only on a sandbox, and --context ${context} names a real cluster`,
      'Leave it out, or add --sandbox to give a cluster of the sandbox that name.',
    );
  }
}

function print(report: CheckReport): void {
  const { findings, steps, results, problem } = report;
  const inconclusive = results.filter(({ outcome }) => outcome === 'inconclusive');
  const lines = [
    ...findings.flatMap((finding) => ['', ...describeFinding(finding, steps, replayCommand)]),
    ...(findings.length > 0 ? ['', 'A replay also takes --debug and --inspect.'] : []),
    ...(findings.some(({ isMendedByRestart }) => isMendedByRestart)
      ? ['If the operator is set to try again later than that, give its longest wait, as in --patience 20m.']
      : []),
    ...inconclusive
      .slice(0, SHOWN_INCONCLUSIVE)
      .map(
        ({ id, step, trigger, reason }) =>
          `inconclusive: ${id} (step ${step}, ${trigger.verb} ${trigger.resource}): ${reason}`,
      ),
    `check: ${summaryOf(report)}${problem ? `: ${problem}` : ''}`,
  ];
  process.stdout.write(`${lines.map(printable).join('\n')}\n`);
}

export default async function check(invocation: Invocation): Promise<number> {
  const { operator, rest, settings, flags, file, home, configEnv, terminal } = invocation;
  if (operator === '')
    throw invalidOption('the path of the operator is empty', 'Give its folder, or no path.');
  await refuseRealContexts(invocation);
  // The file also serves `run`, and real clusters.
  const passedOver = [
    ...UNUSABLE,
    ...((flags.replay ?? file.replay) === undefined ? REPLAY_ONLY : []),
    ...(rest.length > 0 ? ['step'] : []),
  ];
  const signal = stopSignal();
  const options = {
    ...without(
      settings,
      passedOver.filter((name) => flags[name] === undefined),
    ),
    ...programOptions({ ...invocation, rest: [] }),
    command: rest,
    signal,
  };
  const pause = terminal.canPrompt ? (question: string) => ask(terminal, [question], signal) : undefined;
  let isPrinted = false;
  const report = await runCheck(operator, options, {
    home,
    configEnv,
    choose: chooser(terminal, signal),
    stepsFolder: flags.step ? undefined : home,
    replayOf: replayCommand,
    onReady: (opened) => tellOfAddresses(opened, invocation),
    pause: (settings.debug ?? settings.debugPort !== undefined) ? pause : undefined,
    async afterReplay(replayed) {
      print(replayed);
      isPrinted = true;
      if (settings.inspect ?? settings.inspectPort !== undefined)
        await pause?.('Press Enter to close the live page.');
    },
  });
  if (!isPrinted) print(report);
  if (signal.aborted && report.findings.length === 0) return Number(signal.reason);
  return hasPassed(report) ? 0 : 1;
}
