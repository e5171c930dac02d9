import * as v from 'valibot';
import type { Manifest } from '../../files/manifests.js';

const Named = v.object({ metadata: v.object({ name: v.string() }) });

export function nameOf({ object }: Manifest): string | undefined {
  return v.is(Named, object) ? object.metadata.name : undefined;
}
