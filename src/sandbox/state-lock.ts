import { existsSync } from 'node:fs';
import { link, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import * as v from 'valibot';
import { codeOf, KdevproxyError } from '../base/errors.js';
import { isRunning } from '../base/processes/programs.js';

const Holder = v.pipe(v.string(), v.parseJson(), v.object({ pid: v.number(), folder: v.string() }));

/** A process id alone could be a stranger's by now. The holder's temporary folder goes however it ends. */
async function liveHolder(lock: string): Promise<number | undefined> {
  const holder = v.safeParse(Holder, await readFile(lock, 'utf8').catch(() => ''));
  if (!holder.success) return undefined;
  const { pid, folder } = holder.output;
  return isRunning(pid) && existsSync(folder) ? pid : undefined;
}

/**
 * Node has no file locks. Ours are numbered files, and a dead one is superseded by creating the next,
 * which only one of several starts can do.
 */
export async function lockState(state: string, sandboxFolder: string): Promise<{ close(): Promise<void> }> {
  const lockAt = (number: number) => join(state, `lock-${number}`);
  const inUse = (holder: string, lock: string) =>
    new KdevproxyError('STATE_REFUSED', `the state folder ${state} is in use by ${holder}`, {
      hint: `Stop that sandbox, or give --state another folder. If none runs, delete ${lock}.`,
    });

  const numbers = (await readdir(state)).flatMap((name) => /^lock-(\d+)$/.exec(name)?.[1] ?? []).map(Number);
  const last = Math.max(0, ...numbers);
  const holder = await liveHolder(lockAt(last));
  if (holder !== undefined) throw inUse(`process ${holder}`, lockAt(last));

  const lock = lockAt(last + 1);
  // By way of a link, because a lock that is still empty would pass for a dead one.
  const draft = join(state, `${basename(sandboxFolder)}.tmp`);
  try {
    await writeFile(draft, JSON.stringify({ pid: process.pid, folder: sandboxFolder }), { mode: 0o600 });
    await link(draft, lock);
  } catch (error) {
    throw codeOf(error) === 'EEXIST' ? inUse('another start', lock) : error;
  } finally {
    await rm(draft, { force: true });
  }
  for (const number of numbers) await rm(lockAt(number), { force: true });
  return { close: () => rm(lock, { force: true }) };
}
