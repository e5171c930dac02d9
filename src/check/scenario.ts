import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { onAbort } from '../base/abort.js';
import { abortedError, explain, KdevproxyError } from '../base/errors.js';
import { type KubeObject, MANIFEST_NAME } from '../base/files/manifests.js';
import { ignore } from '../base/ignore.js';
import { shellWord } from '../base/logger.js';
import { startGroup } from '../base/processes/group.js';
import { type Command, isExecutable, isFolder, requireProgram } from '../base/processes/programs.js';
import { applyObjects, checkAddress } from '../kube/apply.js';
import { hideSecrets, hideSecretsInProse } from '../observe/hiding/in-text.js';
import { ManifestPath } from '../project/rendering/render.js';
import { OutputTail } from '../runner/operator-log.js';
import type { Desk } from './desk.js';
import type { Failure } from './run.js';

export interface Step {
  /** As it may be shown. */
  readonly name: string;
  /** Two steps with the same source do the same. */
  readonly source: string;
  run(where: { readonly desk: Desk }, limitMs: number, signal: AbortSignal): Promise<Failure | undefined>;
}

/** The first step that does the same as this one, which may be itself. Steps count from 1. */
export const firstStepLike = (steps: readonly Step[], step: number): number =>
  steps.findIndex(({ source }) => source === steps[step - 1]?.source) + 1;

/** A command line as it may be shown. */
export const hideInCommand = (text: string): string =>
  hideSecrets(
    /\bsecret\b/.test(text)
      ? text.replace(/(?<=--from-literal[= ]['"]?[\w.-]+=)(?:'[^']*'|"[^"]*"|[^\s'"]+)/g, '[hidden]')
      : text,
  );

/** A step that makes its own calls. A refusal is its failure. */
export function callingStep(name: string, source: string, work: (desk: Desk) => Promise<unknown>): Step {
  return {
    name,
    source,
    async run({ desk }) {
      try {
        await work(desk);
        return undefined;
      } catch (error) {
        if (!(error instanceof KdevproxyError) || error.code !== 'API_ERROR') throw error;
        return { type: 'step', what: `failed: ${hideSecretsInProse(explain(error))}`, output: '' };
      }
    },
  };
}

export const applyStep = (name: string, source: string, objects: readonly KubeObject[]): Step =>
  callingStep(name, source, ({ client, namespace }) => applyObjects(client, objects, namespace));

function programStep(source: string, command: Command): Step {
  return {
    name: hideInCommand(source),
    source,
    async run({ desk: { env, watchdog } }, limitMs, signal) {
      const program = requireProgram(command.program, env);
      const group = await startGroup(
        { ...command, program },
        { env, watchdog, graceMs: 0, stdio: ['ignore', 'pipe', 'pipe'] },
      );
      const output = new OutputTail();
      for (const stream of [group.process.stdout, group.process.stderr])
        stream!.setEncoding('utf8').on('data', (text: string) => output.add(text));
      let isLate = false;
      const giveUp = () => {
        isLate = true;
        group.kill();
      };
      const timer = limitMs < Infinity ? setTimeout(giveUp, limitMs) : undefined;
      const stopListening = onAbort(signal, giveUp);
      const { status, description } = await group.gone;
      clearTimeout(timer);
      stopListening();
      if (signal.aborted) throw abortedError(signal);
      const what = isLate ? `did not end within ${Math.round(limitMs / 1000)} s` : description;
      return status === 0 ? undefined : { type: 'step', what, output: output.text, isCutShort: isLate };
    },
  };
}

async function stepOf(text: string, cwd: string): Promise<Step> {
  const path = resolve(cwd, text);
  const isFile =
    existsSync(path) &&
    (isFolder(path) || MANIFEST_NAME.test(text) || !isExecutable(path)) &&
    !text.endsWith('.sh');
  // A mistyped file is reported as that, and not as a program that sh cannot find.
  if (!isFile && !(MANIFEST_NAME.test(text) && !/\s/.test(text))) {
    const script = existsSync(path) ? `${isExecutable(path) ? '' : 'sh '}${shellWord(path)}` : text;
    return programStep(text, { program: '/bin/sh', args: ['-c', script], cwd });
  }
  const source = new ManifestPath(cwd === process.cwd() ? text : path, {
    environment: async () => process.env,
    warn: ignore,
  });
  const objects = (await source.read()).map(({ object }) => object);
  if (objects.length === 0)
    throw new KdevproxyError('INVALID_FILE', `the step ${text} holds no Kubernetes object`, {
      hint: 'Give a manifest, or a shell command.',
    });
  objects.forEach(checkAddress);
  return applyStep(`apply ${text}`, text, objects);
}

/** The user's steps, and then the command. Nothing if there are none. */
export async function readSteps(
  texts: readonly string[],
  argv: readonly string[],
  cwd: string,
): Promise<Step[]> {
  const steps = await Promise.all(texts.map((text) => stepOf(text, cwd)));
  const [program, ...args] = argv;
  if (program === undefined) return steps;
  return [...steps, programStep(argv.map(shellWord).join(' '), { program, args, cwd: process.cwd() })];
}
