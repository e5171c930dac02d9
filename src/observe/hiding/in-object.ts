import { isMapping } from '../../base/mapping.js';
import { BY_NAME, embedsSecret } from './in-text.js';
import { holdsSecret } from './secret-names.js';

/** A value, and where in its object it is. */
export interface Spot {
  readonly value: unknown;
  /** Nothing for the object itself. */
  readonly parent?: Spot | undefined;
  /** Its name or index in the parent. */
  readonly step?: string | number | undefined;
}

export const inside = (parent: Spot, step: string | number): Spot => ({
  value: Reflect.get(Object(parent.value), step),
  parent,
  step,
});

/** From the object down to the spot. */
export const wayTo = (spot: Spot): Spot[] => (spot.parent ? [...wayTo(spot.parent), spot] : [spot]);

/** Annotations in which tools keep a whole object. */
const COPY_OF_AN_OBJECT = /\/(?:applied|original)$|last-applied/i;

/** Labels and annotations are not among them: tools put copies and checksums of the data there. */
const PUBLIC_IN_SECRET =
  /^(?:apiVersion|kind|type|immutable|metadata\n(?:name|generateName|namespace|uid|\w+Timestamp|finalizers|ownerReferences))(?:$|\n)/;

/** A reference to a Secret has its kind too, but no data. A template for one may lack the kind. */
const isEmbeddedSecret = ({ value }: Spot) =>
  isMapping(value) &&
  ('stringData' in value || (value.kind === 'Secret' && ('data' in value || 'metadata' in value)));

/** The field's name; for a `value`, the name beside or above it; for an argument, its flag. */
function nameOf({ value, parent, step }: Spot): string {
  if (!parent) return '';
  if (typeof step === 'number') {
    const flag = inside(parent, step - 1).value;
    const isFlag = typeof flag === 'string' && /^--?[\w.-]+$/.test(flag);
    return isFlag && !String(value).startsWith('--') ? flag : nameOf(parent);
  }
  const label =
    step === 'value' && (inside(parent, 'name').value ?? inside(parent, 'key').value ?? nameOf(parent));
  return typeof label === 'string' ? label : String(step);
}

/** Why nothing of a plain value may be shown. One that may still needs `hideSecrets`. */
export function whyHidden(spot: Spot, isSecret: boolean): string | undefined {
  const way = wayTo(spot);
  const secretAt = isSecret ? 0 : way.findIndex(isEmbeddedSecret);
  const steps = way.slice(secretAt + 1).map(({ step }) => step);
  if (secretAt >= 0 && !PUBLIC_IN_SECRET.test(steps.join('\n'))) return 'part of a Secret';
  const [name, text] = [nameOf(spot), String(spot.value)];
  if (COPY_OF_AN_OBJECT.test(name)) return 'a copy of a whole object';
  if (embedsSecret(text)) return 'it holds a Secret';
  return holdsSecret(name, text) ? BY_NAME : undefined;
}
