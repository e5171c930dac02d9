import { KdevproxyError } from '../base/errors.js';
import { systemReason } from '../base/files/text.js';
import { freePort } from '../base/loopback.js';
import { INSPECT_FLAGS } from '../runner/environment/environment.js';
import type { Plan } from '../runner/plan.js';
import type { Circumstances } from './circumstances.js';
import { noDebugger, PAUSED_GRACE_MS } from './debuggers.js';

export const wantsDebugger = ({ debug, debugPort }: Circumstances): boolean =>
  debug ?? debugPort !== undefined;

/** Node would run on without its inspector, and the client would reach whatever has the port. */
function claimPort(port: number): Promise<number> {
  return freePort(port).catch((cause: unknown) => {
    const message = `the debugger cannot have port ${port}: ${systemReason(cause)}`;
    throw new KdevproxyError('LISTEN_FAILED', message, { hint: 'Choose another with --debug-port.', cause });
  });
}

/** The same plan, with its operator under the debugger if the user asked for that. */
export async function withDebugger(plan: Plan, circumstances: Circumstances): Promise<Plan> {
  const { env, debugPort } = circumstances;
  if (!wantsDebugger(circumstances)) {
    if (!env['NODE_OPTIONS']?.match(INSPECT_FLAGS)) return plan;
    return { ...plan, build: async (tools) => ({ ...(await plan.build(tools)), graceMs: PAUSED_GRACE_MS }) };
  }
  const tool = plan.debugger;
  if (!tool) throw noDebugger(plan.kind);
  const address = `127.0.0.1:${await claimPort(debugPort ?? tool.usualPort)}`;
  return {
    ...plan,
    async build(tools) {
      const command = await tool.wrap(await plan.build(tools), address, env);
      if (tools.cause.type === 'start') tools.logger.info(`debugging with ${tool.name} on ${address}`);
      return command;
    },
  };
}
