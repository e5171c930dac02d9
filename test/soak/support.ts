import { eventually } from '../support/far-end.js';
import { CLI, ROOT, start, type StartOptions } from '../support/processes.js';

/** `npm run soak` sets this. `npm test` runs the short form. */
export const IS_FULL = process.env.SOAK === 'full';
export const LIMIT_MS = IS_FULL ? 900_000 : 180_000;

export const report = (text: string) => console.log(`      ${text}`);

/** The command, with `usage()` to ask what it holds. */
export function startProbed(args: string[], options?: StartOptions) {
  const probed = start(
    process.execPath,
    ['--expose-gc', '--import', `${ROOT}test/soak/probe.js`, '--', CLI, ...args],
    options,
  );
  let asked = 0;
  async function usage() {
    probed.child.kill('SIGUSR2');
    return JSON.parse((await probed.waitFor(/^usage (.*)\n/m, ++asked))[1]!);
  }
  /** Closing a socket takes a moment and has no event on this side. */
  async function usageWithAtMost(files: number) {
    let now = await usage();
    await eventually(async () => now.files <= files || (now = await usage()).files <= files);
    return now;
  }
  return { ...probed, usage, usageWithAtMost };
}

export async function serveProbed(kubeconfig: string, ...flags: string[]) {
  const serving = startProbed(['serve', '-p0', '--kubeconfig', kubeconfig, ...flags]);
  const [, address] = await serving.waitFor(/Starting to serve on (\S+)\n/);
  return { ...serving, url: `http://${address}` };
}

/** Does `count` pieces of work, `width` at a time. */
export async function repeat(count: number, width: number, work: (index: number) => Promise<unknown>) {
  let next = 0;
  const lane = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: width }, lane));
}
