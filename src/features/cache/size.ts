const UNITS = ['k', 'm', 'g', 't', 'p', 'e'];
const QUANTITY = /^\+?(\d+\.?\d*|\.\d+)(?:([eE][+-]?\d+)|([kMGTPE])|([KMGTPE])i)?$/;

/** The bytes of a Kubernetes quantity such as `512Mi`, `1.5G` or `1e9`, or nothing if it is not one. */
export function parseSize(quantity: string): number | undefined {
  const [, amount, exponent = '', decimal, binary] = QUANTITY.exec(quantity) ?? [];
  const power = UNITS.indexOf((decimal ?? binary ?? '').toLowerCase()) + 1;
  const bytes = Math.ceil(Number(amount + exponent) * (binary ? 1024 : 1000) ** power);
  return Number.isSafeInteger(bytes) ? bytes : undefined;
}
