import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { codeOf } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';

/** One for this caller's way to the server, and one for the next caller. */
const SPARE_FILES = 2;
const QUIET_MS = 60_000;

function hasSpareFiles(): boolean {
  const opened: number[] = [];
  try {
    while (opened.length < SPARE_FILES) opened.push(openSync(devNull, 'r'));
    return true;
  } catch (error) {
    return !/^E[MN]FILE$/.test(codeOf(error) ?? '');
  } finally {
    opened.forEach((file) => closeSync(file));
  }
}

/** Gives a check to run for each new connection: once the files are used up, Node drops callers silently. */
export function warnOfLastFiles(logger: Logger): () => void {
  let quietUntil = 0;
  return () => {
    if (Date.now() < quietUntil || hasSpareFiles()) return;
    quietUntil = Date.now() + QUIET_MS;
    logger.warn(
      'this machine allows no more open files, so new calls fail until others end. Over HTTP/1.1 each watch needs two. Raise the limit, as in `ulimit -n 65536`, and start again.',
    );
  };
}
