import { createReadStream } from 'node:fs';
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

/** Reads UTF-8, or UTF-16 with a byte order mark. It counts as it goes, since a pipe or a download has no size. */
export async function readText(source: AsyncIterable<Buffer>, path: string, kind: FileKind): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of source) {
    size += chunk.length;
    if (size > kind.maxBytes)
      throw pastLimit(path, kind, `is larger than the limit of ${kind.maxBytes / MIB} MiB`);
    chunks.push(chunk);
  }
  return legacyHookDecode(Buffer.concat(chunks));
}

/** A system error is kept as the `cause`. */
export async function readTextFile(path: string, kind: FileKind): Promise<string> {
  try {
    return await readText(createReadStream(path), path, kind);
  } catch (cause) {
    if (cause instanceof KdevproxyError) throw cause;
    throw new KdevproxyError(kind.code, `cannot read the ${kind.noun} ${path}: ${systemReason(cause)}`, {
      hint: 'Check the path and its permissions.',
      cause,
    });
  }
}
