import { type OptionsOf, text } from '../../base/options/spec.js';
import type { Active, Run } from '../feature.js';
import { parseOwnerFlag, resolveOwner } from './owner.js';

const options = {
  /** `RESOURCE/NAME` */
  owner: text('Make RESOURCE/NAME the owner of everything that is created', { neverEmpty: true }),
};

async function prepare(given: OptionsOf<typeof options>, { logger }: Run): Promise<Active | undefined> {
  if (given.owner === undefined) return undefined;
  const spelling = parseOwnerFlag(given.owner);
  const { ownerLayer } = await import('./layer.js');
  return {
    async attach({ context, namespace, client }) {
      const found = await resolveOwner(client, spelling, namespace);
      const { kind, name } = found.reference;
      const place = found.namespace && `${found.namespace}/`;
      logger.info(`${context}: new objects belong to ${kind} ${place}${name}`, { context });
      return ownerLayer(found, client);
    },
  };
}

export const owner = { group: 'Identity', options, prepare };
