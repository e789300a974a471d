/** The registers of a HyperLogLog, and the cardinality estimator. */

export const enum Hll {
  /** The bits of a hash that choose its register. */
  IndexBits = 14,
  Registers = 1 << 14,
  /** A register holds the highest rank seen: one more than the trailing zeros of a hash's other 50 bits. */
  MaxRank = 51,
  HeaderBytes = 16,
}

/** The number of registers with each value. Six bits allow values that only a corrupt string has. */
export type Histogram = Int32Array;

/**
 * The improved estimator of Otmar Ertl's "New cardinality estimation algorithms for HyperLogLog sketches",
 * whose two series correct for empty and for saturated registers. It is infinite if all are saturated.
 */
export function estimateCardinality(histogram: Histogram): number {
  let sum = Hll.Registers * computeTau(1 - histogram[Hll.MaxRank] / Hll.Registers);
  for (let rank = Hll.MaxRank - 1; rank > 0; rank--) sum = (sum + histogram[rank]) / 2;
  sum += Hll.Registers * computeSigma(histogram[0] / Hll.Registers);
  return Math.round(((Math.LOG2E / 2) * Hll.Registers * Hll.Registers) / sum);
}

/** x + Σ x^(2^k) · 2^(k-1), for k from 1. */
function computeSigma(x: number): number {
  if (x === 1) return Number.POSITIVE_INFINITY;
  let sum = x;
  for (let power = x * x, weight = 1; sum + power * weight !== sum; power *= power, weight *= 2) sum += power * weight;
  return sum;
}

/** (1 - x - Σ (1 - x^(2^-k))² · 2^-k) / 3, for k from 1. */
function computeTau(x: number): number {
  if (x === 0) return 0;
  let sum = 1 - x;
  for (let root = Math.sqrt(x), weight = 0.5; ; root = Math.sqrt(root), weight /= 2) {
    const next = sum - (1 - root) * (1 - root) * weight;
    if (next === sum) return sum / 3;
    sum = next;
  }
}
