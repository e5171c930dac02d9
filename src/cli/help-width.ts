/**
 * Takes the place of `string-width` in the bundle. yargs lays out its help at every start, and that package's
 * Unicode tables made this about a sixth of the start-up time. Our help is ASCII.
 */
export default function width(text: string): number {
  return text.length;
}
