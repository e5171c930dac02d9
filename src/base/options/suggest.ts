import { closest, distance } from 'fastest-levenshtein';

/** A hint that names the known word nearest to a mistyped one, or else `otherwise`. */
export function didYouMean(word: string, known: readonly string[], otherwise: string): string {
  const bare = (text: string) => text.toLowerCase().replace(/[-_]/g, '');
  const nearest = closest(bare(word), known.map(bare));
  const isNear = distance(bare(word), nearest) <= Math.max(2, nearest.length / 3);
  return isNear ? `Did you mean ${known.find((name) => bare(name) === nearest)}?` : otherwise;
}
