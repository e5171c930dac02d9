import { onceEach, shellQuoted } from '../../../base/logger.js';
import type { Launch, Run } from '../../feature.js';
import type { Inputs } from './inputs.js';
import { optionsOf, unusableFinder } from './unusable.js';
import { underRoot, withoutElection } from './without-mounts.js';

/** Where controller-runtime looks for its webhooks' certificate, under `TMPDIR`. */
const WEBHOOK_CERTS = '/tmp/k8s-webhook-server';

export interface FilesAt {
  readonly root: string;
  /** The child also sees them at their paths in the pod. */
  readonly isMounted: boolean;
}

/** Gives a function that puts a container's variables and arguments into a launch, as they can work on this machine. */
export function inputGiver(isImplied: boolean, run: Run) {
  const warn = onceEach(run.logger);
  const inform = onceEach({ ...run.logger, warn: (message) => run.logger.info(message) });
  const whyUnusable = unusableFinder();

  async function isUsable(name: string, value: string, { mounts }: Inputs): Promise<boolean> {
    const reason = isImplied && (await whyUnusable(name, value, mounts));
    if (reason) warn(`leaving out the container's ${name}: ${reason}`);
    return !reason;
  }

  /** The arguments of an implied Deployment are in the launch already, if the project's own did not win. */
  async function chosenArgs(launch: Launch, inputs: Inputs): Promise<readonly string[]> {
    if (isImplied) {
      const kept = optionsOf(launch.args).map(async ({ name, value, words }) => {
        const isOwn = words.every((word) => inputs.args?.includes(word));
        return !isOwn || (await isUsable(name, inputs.expand(value), inputs)) ? words : [];
      });
      return (await Promise.all(kept)).flat();
    }
    if (launch.args.length > 0 || run.isWholeCommand) return launch.args;
    if (!inputs.args)
      warn("the container's arguments cannot be told from the command that starts it. Give them after --.");
    return inputs.args ?? [];
  }

  return async (launch: Launch, inputs: Inputs, files: FilesAt | undefined): Promise<Launch> => {
    const { mounts } = inputs;
    const local = (text: string) => (files && !files.isMounted ? underRoot(text, mounts, files.root) : text);
    const chosen = await chosenArgs(launch, inputs);
    const argsWith = (expand: (word: string) => string) =>
      chosen.flatMap((word) => {
        if (!inputs.args?.includes(word)) return [word];
        const words = files?.isMounted ? [word] : withoutElection(word, chosen);
        if (words[0] !== word) inform(`turning ${word} off, since it needs a pod's files`);
        return words.map((each) => local(expand(each)));
      });
    const shown = run.child === 'none' ? argsWith((word) => word) : [];
    if (shown.length > 0) inform(`give your operator its arguments: ${shown.map(shellQuoted).join(' ')}`);

    const defaults = { ...launch.defaults };
    if (
      files &&
      mounts.some(({ path }) => path.startsWith(WEBHOOK_CERTS)) &&
      (!files.isMounted || process.env['TMPDIR'])
    )
      defaults['TMPDIR'] ??= `${files.root}/tmp`;
    for (const [name, value] of Object.entries(inputs.variables))
      if (await isUsable(name, value, inputs)) defaults[name] = local(value);
    return { ...launch, args: argsWith(inputs.expand), defaults };
  };
}
