import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { getSystemErrorMap } from 'node:util';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { type ErrorCode, explain, KdevproxyError } from '../errors.js';

export const MIB = 1024 * 1024;

/** How errors speak of a file that a user wrote, and how large it may be. */
export interface FileKind {
  /** As in "cannot read the kubeconfig". */
  readonly noun: string;
  readonly code: ErrorCode;
  readonly maxBytes: number;
}

/** The system's words for a failed file operation, without Node's repetition of the path. */
export function systemReason(error: unknown): string {
  const errno = error instanceof Error && 'errno' in error ? Number(error.errno) : 0;
  return getSystemErrorMap().get(errno)?.[1] ?? explain(error);
}

export function pastLimit(path: string, kind: FileKind, problem: string): KdevproxyError {
  return new KdevproxyError(kind.code, `the ${kind.noun} ${path} ${problem}`, {
    hint: 'Check that it is the right file.',
  });
}

/** Reads UTF-8, or UTF-16 with a byte order mark. A system error is kept as the `cause`. */
export async function readTextFile(path: string, kind: FileKind): Promise<string> {
  const { noun, code, maxBytes } = kind;
  let bytes: Buffer;
  try {
    // A bounded stream also serves pipes, as in `--kubeconfig <(...)`, which have no size.
    bytes = await buffer(createReadStream(path, { end: maxBytes }));
  } catch (cause) {
    throw new KdevproxyError(code, `cannot read the ${noun} ${path}: ${systemReason(cause)}`, {
      hint: 'Check the path and its permissions.',
      cause,
    });
  }
  if (bytes.length > maxBytes)
    throw pastLimit(path, kind, `is larger than the limit of ${maxBytes / MIB} MiB`);
  return legacyHookDecode(bytes);
}
