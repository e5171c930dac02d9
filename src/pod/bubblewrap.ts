import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readlinkSync, symlinkSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { ignore } from '../base/ignore.js';
import { findProgram } from '../base/processes/programs.js';
import type { MountPlan } from './mount-plan.js';

interface View {
  readonly signature: string;
  /** Open files of its namespaces, which keep them alive until we end, however we end. */
  readonly descriptors: readonly number[];
  readonly wrapper: readonly string[];
}

function program(name: string, source: string): string {
  const path = findProgram(name, process.env);
  if (!path)
    throw new Error(process.platform === 'linux' ? `${source} is not installed` : 'bubblewrap needs Linux');
  return path;
}

/**
 * Entering a mount namespace changes the working folder to its root. A shell could go back too, but drops
 * variables with unusual names. `nice` keeps `env` from taking a program's path with a `=` for a variable.
 */
export const backToPwd = () => [
  program('env', 'coreutils'),
  '-S',
  '-C ${PWD}',
  program('nice', 'coreutils'),
  '-n0',
  '--',
];

async function openView({ args, links, signature }: MountPlan): Promise<View> {
  const [bwrap, nsenter] = [program('bwrap', 'bubblewrap'), program('nsenter', "util-linux's nsenter")];
  const maker = spawn(bwrap, [...args, '/bin/sh', '-c', 'echo $$; read -r _'], {
    cwd: '/',
    env: {},
    detached: true,
  });
  maker.stdin.on('error', ignore);
  const [complaint, ended] = [text(maker.stderr), once(maker, 'close')];
  try {
    const lines = createInterface({ input: maker.stdout });
    const [pid] = await Promise.race([once(lines, 'line'), ended.then(() => [])]);
    if (pid === undefined) throw new Error((await complaint).trim() || 'bubblewrap failed');
    for (const { path, target } of links) symlinkSync(target, `/proc/${String(pid)}/root${path}`);
    const namespace = (kind: string) => `/proc/${String(pid)}/ns/${kind}`;
    // Root gets no user namespace, and needs none.
    const isOwnUser = readlinkSync(namespace('user')) === readlinkSync('/proc/self/ns/user');
    const kinds = ['mnt', ...(args.includes('--unshare-uts') ? ['uts'] : []), ...(isOwnUser ? [] : ['user'])];
    const descriptors = kinds.map((kind) => openSync(namespace(kind), 'r'));
    const enter = kinds.map(
      (kind, at) => `--${kind === 'mnt' ? 'mount' : kind}=/proc/${process.pid}/fd/${descriptors[at]}`,
    );
    if (!isOwnUser) enter.push('--preserve-credentials');
    return { signature, descriptors, wrapper: [nsenter, ...enter, '--', ...backToPwd()] };
  } finally {
    maker.stdin.end();
    await ended;
  }
}

export async function tryOut([command = '', ...args]: readonly string[]): Promise<void> {
  await promisify(execFile)(command, [...args, '/bin/sh', '-c', ':'], { env: { PWD: '/' } });
}

/**
 * A view of the files that only the child has. bubblewrap makes it and exits, and nsenter then becomes the
 * child. As the child's parent, bubblewrap would die of the signals that are meant for the child, and
 * hide its process id and how it ended.
 */
export class Bubblewrap {
  /** The newest first. The one before it serves the previous launch, which a crash may start again. */
  readonly #views: View[] = [];

  /** Gives what to put before the child's command. Throws with the reason where that cannot work. */
  async wrapper(plan: MountPlan): Promise<readonly string[]> {
    if (this.#views[0]?.signature === plan.signature) return this.#views[0].wrapper;
    const view = await openView(plan);
    this.#views.unshift(view);
    this.#keepOnly(2);
    if (this.#views.length === 1) await tryOut(view.wrapper);
    return view.wrapper;
  }

  close(): void {
    this.#keepOnly(0);
  }

  #keepOnly(count: number): void {
    for (const descriptor of this.#views.splice(count).flatMap((view) => view.descriptors))
      closeSync(descriptor);
  }
}
