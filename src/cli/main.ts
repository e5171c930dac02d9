import { dirname, resolve } from 'node:path';
import { type ErrorCode, explain, KdevproxyError } from '../base/errors.js';
import { ignore } from '../base/ignore.js';
import type { Logger } from '../base/logger.js';
import { NotExecutableError } from '../base/processes/programs.js';
import { projectFolder } from './config-search.js';
import { createLogger } from './log.js';
import { type CommandLine, parseCommandLine } from './parse.js';
import { readProjectFile } from './project-file.js';
import { mergeSettings } from './settings.js';
import { surviveHangUp } from './signals.js';
import { UserTerminal } from './terminal.js';

const NOT_EXECUTABLE = 126;

/** Every other code is a failure at run time: 1. */
const EXIT_STATUS: Partial<Record<ErrorCode, number>> = {
  INVALID_OPTION: 2,
  INVALID_FILE: 2,
  INVALID_KUBECONFIG: 2,
  UNKNOWN_CONTEXT: 2,
  MANAGEMENT_CLUSTER: 3,
  WRONG_CLUSTER: 3,
  WRONG_IDENTITY: 3,
  GUARD_REFUSED: 3,
  PLACE_TAKEN: 3,
  STATE_REFUSED: 3,
  COMMAND_NOT_FOUND: 127,
};

function report(error: unknown, logger: Logger): number {
  const known = error instanceof KdevproxyError ? error : undefined;
  // `stopSignal` gives the exit status as its reason.
  if (known?.code === 'ABORTED') return typeof known.cause === 'number' ? known.cause : 130;
  logger.error(explain(error), { code: known?.code });
  if (!known && error instanceof Error) for (const line of error.stack?.split('\n') ?? []) logger.debug(line);
  if (error instanceof NotExecutableError) return NOT_EXECUTABLE;
  return (known && EXIT_STATUS[known.code]) ?? 1;
}

async function execute(argv: readonly string[]): Promise<number> {
  let logger: Logger | undefined;
  let line: CommandLine | undefined;
  try {
    line = await parseCommandLine(argv);
    if (!line) return 0;
    const [file, { default: body }] = await Promise.all([readProjectFile(line), line.command.load()]);
    const { logLevel, logFormat, configEnv, ...settings } = mergeSettings(
      file.values,
      line.flags,
      line.command.sandbox,
    );
    logger = createLogger(logLevel, logFormat);
    for (const [level, message] of file.notes) logger[level](message);
    const isQuiet = logLevel === 'warn' || logLevel === 'error';
    const teller = isQuiet && !line.own.json ? createLogger('info', logFormat) : logger;
    return await body({
      ...line,
      config: file.path,
      file: file.values,
      home: file.path && dirname(resolve(file.path)),
      project: projectFolder(line.operator || '.', file.path),
      settings: { ...settings, logger },
      configEnv,
      terminal: new UserTerminal(),
      tell: (message, fields) => teller.info(message, fields),
    });
  } catch (error) {
    return report(error, logger ?? createLogger('info', String(line?.flags.logFormat)));
  }
}

export async function main(argv: readonly string[]): Promise<void> {
  // A reader that went away, as `| head` does, must not take the proxy with it.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', ignore);
  surviveHangUp();
  // Not process.exit, which would lose the log's last lines.
  process.exitCode = await execute(argv);
}
