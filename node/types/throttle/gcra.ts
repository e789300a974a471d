/**
 * The generic cell rate algorithm (GCRA): a rate limit whose entire state is one timestamp.
 *
 * Each unit taken advances that timestamp, at which the limit is fully restored, by one interval. A request is allowed
 * if this leaves it at most `limit` intervals ahead. Unix nanoseconds exceed 2^53, so all values are bigints.
 */

export interface Rate {
  /** The maximum number of units that can be taken at once. */
  limit: bigint;
  /** The time in which one unit is restored. */
  intervalNs: bigint;
}

export interface Decision {
  isAllowed: boolean;
  remaining: bigint;
  /** The time until the same request would be allowed; undefined if it was allowed, or never can be. */
  retryAfterNs: bigint | undefined;
  /** The time until the limit is fully restored. */
  resetAfterNs: bigint;
}

/** `aheadNs` is the stored timestamp minus the current time, and may be negative. */
export function evaluateRequest({ limit, intervalNs }: Rate, aheadNs: bigint, quantity: bigint): Decision {
  const toleranceNs = limit * intervalNs;
  const beforeNs = aheadNs > 0n ? aheadNs : 0n;
  const afterNs = beforeNs + quantity * intervalNs;
  const isAllowed = afterNs <= toleranceNs;
  const resetAfterNs = isAllowed ? afterNs : beforeNs;
  return {
    isAllowed,
    remaining: resetAfterNs < toleranceNs ? (toleranceNs - resetAfterNs) / intervalNs : 0n,
    retryAfterNs: isAllowed || quantity > limit ? undefined : afterNs - toleranceNs,
    resetAfterNs,
  };
}
