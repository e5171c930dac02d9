import type { EventEmitter } from 'node:events';
import type { ProcessExit } from '../base/processes/child.js';
import type { Environment } from '../base/processes/programs.js';
import type { Connection } from '../observe/connection.js';

/** What happens to the children of one proxy. Those who listen only take note. */
export type RunEvents = EventEmitter<{
  /** A build or a restart, in a few words for the live page. */
  mark: [text: string];
  /** The variables of a child that is about to start. */
  environment: [env: Environment];
  started: [];
  /** An exit that nobody asked for. */
  died: [exit: ProcessExit];
  connection: [connection: Connection];
}>;
