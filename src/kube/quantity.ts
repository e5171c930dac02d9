const QUANTITY = /^\+?(\d+\.?\d*|\.\d+)(?:([eE][+-]?\d+)|([numkMGTPE])|([KMGTPE])i)?$/;
const DECIMAL = 'num kMGTPE';
const BINARY = ' KMGTPE';

/** The value of a Kubernetes quantity such as `500m`, `512Mi` or `1e9`, or nothing if it is not one. */
export function parseQuantity(text: string): number | undefined {
  const [, amount, exponent = '', decimal, binary] = QUANTITY.exec(text) ?? [];
  if (amount === undefined) return undefined;
  if (binary) return Number(amount) * 1024 ** BINARY.indexOf(binary);
  // As an exponent, because multiplying by 0.001 would add a rounding error.
  return Number(amount + (decimal ? `e${3 * (DECIMAL.indexOf(decimal) - DECIMAL.indexOf(' '))}` : exponent));
}
