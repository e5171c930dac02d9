import { dirname } from 'node:path';
import * as v from 'valibot';
import { readManifests } from '../../base/files/manifests.js';
import type { CrdSpec } from '../../kube/crd.js';
import { patchFilesAround } from '../../project/rendering/inputs.js';
import { type Conversion, type Crd, WebhookConversion } from './crd-files.js';
import { nameOf } from './manifest.js';

const Patch = v.object({ spec: v.object({ conversion: WebhookConversion }) });

/** Nothing unless a webhook converts between its versions. */
export function conversionOf({ conversion }: CrdSpec): Conversion | undefined {
  return v.is(WebhookConversion, conversion) ? conversion : undefined;
}

export function withConversion(crd: Crd, conversion: Conversion | undefined): Crd {
  return { ...crd, object: { ...crd.object, spec: { ...crd.object.spec, conversion } } };
}

/** kubebuilder keeps a conversion in `config/crd/patches` alone, so a CRD from `bases` does not show it. */
export async function withPatchedConversions(crds: readonly Crd[]): Promise<Crd[]> {
  const folders = [...new Set(crds.map(({ file }) => dirname(file)))];
  const files = (await Promise.all(folders.map(patchFilesAround))).flat();
  // The user did not name these files, so a broken one is not their concern here.
  const patches = (await Promise.all(files.map((file) => readManifests([file]).catch(() => [])))).flat();
  return crds.map((crd) => {
    if (crd.object.spec['conversion']) return crd;
    for (const patch of patches) {
      if (nameOf(patch) !== crd.object.metadata.name || !v.is(Patch, patch.object)) continue;
      return { ...crd, patched: { file: patch.file, conversion: patch.object.spec.conversion } };
    }
    return crd;
  });
}

/** Of two with one name the first list's counts, but the other's conversion is not lost. */
export function mergeCrds(preferred: readonly Crd[], others: readonly Crd[]): Crd[] {
  const merged = new Map(others.map((crd) => [crd.object.metadata.name, crd]));
  for (const crd of preferred) {
    const other = merged.get(crd.object.metadata.name);
    const conversion = other && !crd.object.spec['conversion'] && conversionOf(other.object.spec);
    merged.set(
      crd.object.metadata.name,
      conversion ? { ...crd, patched: { file: other.file, conversion } } : crd,
    );
  }
  return [...merged.values()];
}

/**
 * A deployed conversion is never lost, since stored objects would be read in the wrong version. Its address
 * and certificate stay too: a file has only placeholders for them.
 */
export function keepingConversionOf(live: CrdSpec, crd: Crd): Crd {
  const deployed = conversionOf(live);
  if (!deployed) return crd;
  const stated = conversionOf(crd.object.spec) ?? deployed;
  const webhook = { ...stated.webhook, clientConfig: deployed.webhook.clientConfig };
  return withConversion(crd, { ...stated, webhook });
}
