/** Random distributions, and the substitution of their values for the command placeholders described in load.ts. */
import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { VALUE_BYTES } from './load.ts';

/** Maps a number in [0, 1) to an integer. */
export type Distribution = (fraction: number) => number;

const ZIPF_EXPONENT = 0.99;
/** A prime above any range, so multiplying by it permutes the numbers. */
const PERMUTATION_PRIME = 1_000_000_007;
const DATA = 'x'.repeat(VALUE_BYTES);

/** Returns a generator of numbers in [0, 1) with a fixed seed, so that every server and run gets the same requests. */
export function createFractionGenerator(): () => number {
  const generator = xoroshiro128plus(1);
  return () => uniformFloat64(generator);
}

export function createUniform(range: number): Distribution {
  return (fraction) => Math.floor(fraction * range);
}

/** The probability of each index is proportional to its weight. */
export function createWeighted(weights: number[]): Distribution {
  let totalWeight = 0;
  const cumulativeWeights = Float64Array.from(weights, (weight) => (totalWeight += weight));
  return (fraction) => {
    let [low, high] = [0, cumulativeWeights.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (cumulativeWeights[middle] > fraction * totalWeight) high = middle;
      else low = middle + 1;
    }
    return low;
  };
}

/** Ranks are permuted, because popular keys would otherwise be adjacent in memory. */
export function createZipf(range: number): Distribution {
  const drawRank = createWeighted(Array.from({ length: range }, (_, rank) => (rank + 1) ** -ZIPF_EXPONENT));
  return (fraction) => (drawRank(fraction) * (PERMUTATION_PRIME % range)) % range;
}

export function fillPlaceholders(command: string, draw: () => number): string {
  const drawDigits = () => String(draw()).padStart(12, '0');
  let firstDigits: string | undefined;
  return command.replace(/__(rand_int|rand_1st|data)__/g, (_, name) => {
    if (name === 'data') return DATA;
    if (name === 'rand_int') return drawDigits();
    firstDigits ??= drawDigits();
    return firstDigits;
  });
}
