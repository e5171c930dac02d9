import { invalidOption } from '../../base/errors.js';
import { listOf } from '../../base/options/options.js';
import { type OptionsOf, texts, toggle } from '../../base/options/spec.js';
import type { SandboxSettings } from '../../sandbox/options.js';
import type { ServiceName } from './directory.js';

export const options = {
  forward: texts('Put a Service on a port of 127.0.0.1: [LOCAL:]NAMESPACE/SERVICE:PORT'),
  /** On by default in a sandbox whose `pods` rules have `ports` or `run`. */
  clusterNetwork: toggle('Let the child reach Services and Pods by their names and addresses', {
    onByDefault: true,
  }),
};

export interface NetworkOptions extends OptionsOf<typeof options>, Pick<SandboxSettings, 'pods'> {
  readonly allowOtherUsers?: boolean | undefined;
}

/** The rules may not have been checked yet. */
export const wantsClusterNetwork = ({ clusterNetwork, pods = [] }: NetworkOptions): boolean =>
  clusterNetwork ?? pods.some((rule) => rule?.ports ?? rule?.run);

export interface Forward {
  readonly local: number;
  readonly service: ServiceName;
  /** A number, or the name of one of the Service's ports. */
  readonly port: number | string;
}

const FORWARD = /^(?:(\d+):)?([a-z\d][a-z\d-]*)\/([a-z\d][a-z\d-]*):([a-z\d][a-z\d-]*)$/;

function parseForward(text: string): Forward {
  const wrong = (problem: string) =>
    invalidOption(
      `--forward ${JSON.stringify(text)} ${problem}`,
      'Give [LOCAL:]NAMESPACE/SERVICE:PORT, such as shop/db:5432 or 8080:shop/web:http.',
    );
  const [, given, namespace, name, portText] = FORWARD.exec(text.trim()) ?? [];
  if (!namespace || !name || !portText) throw wrong('does not name a port of a Service');
  const port = /^\d+$/.test(portText) ? Number(portText) : portText;
  const local = Number(given ?? portText);
  if (typeof port === 'string' && !given) throw wrong('needs a local port');
  if (port === 0 || Number(port) > 0xffff || local > 0xffff) throw wrong('has a port outside 1 to 65535');
  return { local, service: { namespace, name }, port };
}

export function parseForwards({ forward }: NetworkOptions): Forward[] {
  const all = [...new Set(listOf(forward))].map(parseForward);
  const twice = all.find(({ local }, index) => local && all.findIndex((one) => one.local === local) < index);
  if (!twice) return all;
  throw invalidOption(
    `--forward uses local port ${twice.local} twice`,
    'Put another LOCAL: before one of them.',
  );
}
