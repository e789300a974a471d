/**
 * The parameters of a scaling Bloom filter: everything but its bits. They equal RedisBloom's, so dumps are compatible.
 */

/** The values of RedisBloom's option bits that select 64-bit hashes and unrounded sizes, as it has since version 2. */
export const enum BloomOptions {
  Scaling = 5,
  NonScaling = 13,
}

export interface FilterShape {
  capacity: number;
  errorRate: number;
  hashes: number;
  bitsPerItem: number;
  /** A multiple of 8. */
  bits: number;
  items: number;
}

export interface BloomShape {
  options: number;
  /** The ratio of each filter's capacity to that of the previous one. */
  expansion: number;
  /** Oldest first. Only the last receives new items. */
  filters: FilterShape[];
}

/** The limit for all bitmaps of one key: 780 million items at an error rate of 1%. */
const MAX_BLOOM_BYTES = 2 ** 30;
/** The error rate halves with each filter and with each hash, and a double can be halved at most this often. */
export const MAX_HALVINGS = 1075;

/** Rounded as in RedisBloom: a filter with a different bit count would map every item differently. */
const LN2 = Number(Math.LN2.toPrecision(15));
const LN2_SQUARED = Number((Math.LN2 ** 2).toPrecision(15));

function planFilter(capacity: number, errorRate: number): FilterShape {
  const bitsPerItem = -Math.log(errorRate) / LN2_SQUARED;
  const bits = Math.ceil(Math.floor(capacity * bitsPerItem) / 64) * 64;
  return { capacity, errorRate, hashes: Math.ceil(LN2 * bitsPerItem), bitsPerItem, bits, items: 0 };
}

/** A scaling filter starts at half of `errorRate`, so that the sum of the rates of all its filters stays below it. */
export function planBloom(capacity: number, errorRate: number, expansion: number, scales: boolean): BloomShape {
  const options = scales ? BloomOptions.Scaling : BloomOptions.NonScaling;
  return { options, expansion, filters: [planFilter(capacity, scales ? errorRate / 2 : errorRate)] };
}

export function planNextFilter({ filters, expansion }: BloomShape): FilterShape {
  const last = filters[filters.length - 1];
  return planFilter(last.capacity * expansion, last.errorRate / 2);
}

export function sumFilterField({ filters }: BloomShape, field: 'capacity' | 'items' | 'bits'): number {
  return filters.reduce((sum, filter) => sum + filter[field], 0);
}

/** Returns true if `shape`, which may be untrusted, is consistent and within the size limit. */
export function isValidShape(shape: BloomShape): boolean {
  const { options, filters } = shape;
  if (options !== BloomOptions.Scaling && options !== BloomOptions.NonScaling) return false;
  if (filters.length === 0 || filters.length > MAX_HALVINGS || !filters.every(isValidFilter)) return false;
  const hasSafeTotals = Number.isSafeInteger(sumFilterField(shape, 'capacity') + sumFilterField(shape, 'items'));
  return hasSafeTotals && sumFilterField(shape, 'bits') <= MAX_BLOOM_BYTES * 8;
}

function isValidFilter({ capacity, errorRate, hashes, bitsPerItem, bits, items }: FilterShape): boolean {
  const hasValidHashCount = hashes >= 1 && hashes <= MAX_HALVINGS && hashes === Math.ceil(LN2 * bitsPerItem);
  return (
    hasValidHashCount && capacity >= 1 && items >= 0 && errorRate > 0 && errorRate < 1 && bits > 0 && bits % 8 === 0
  );
}
