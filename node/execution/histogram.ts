/** A fixed-size latency histogram with 16 buckets for each power of two, so its error is at most 6%. */

const enum Scale {
  /** Durations are counted in sixteenths of a microsecond, up to 134 s. */
  TicksPerMicro = 16,
  MaxTicks = 0x7fffffff,
  StepBits = 4,
  Steps = 16,
  Buckets = 448,
}

function getUpperBoundMicros(bucket: number): number {
  const shift = Math.max(0, (bucket >> Scale.StepBits) - 1);
  return ((bucket - shift * Scale.Steps + 1) * 2 ** shift) / Scale.TicksPerMicro;
}

export class Histogram {
  count = 0;
  totalMicros = 0;
  private readonly buckets = new Float64Array(Scale.Buckets);

  /** `weight` is the number of calls that this sample represents. */
  record(micros: number, weight = 1): void {
    const ticks = Math.min(micros * Scale.TicksPerMicro, Scale.MaxTicks) | 0;
    const shift = Math.max(0, 31 - Scale.StepBits - Math.clz32(ticks));
    this.buckets[shift * Scale.Steps + (ticks >> shift)] += weight;
    this.count += weight;
    this.totalMicros += micros * weight;
  }

  /** Returns the duration at the percentile `percent`. */
  getPercentileMicros(percent: number): number {
    let remainingCount = Math.max(1, Math.ceil((this.count * percent) / 100));
    for (let bucket = 0; bucket < Scale.Buckets; bucket++) {
      remainingCount -= this.buckets[bucket];
      if (remainingCount <= 0) return getUpperBoundMicros(bucket);
    }
    return 0;
  }

  /** Returns the cumulative counts for the bounds 1, 2, 4... microseconds, omitting bounds with no new samples. */
  getCumulativeCounts(): [micros: number, count: number][] {
    const counts = new Map<number, number>();
    let cumulativeCount = 0;
    for (const [bucket, count] of this.buckets.entries()) {
      cumulativeCount += count;
      if (count > 0) counts.set(2 ** Math.max(0, Math.ceil(Math.log2(getUpperBoundMicros(bucket)))), cumulativeCount);
    }
    return [...counts];
  }
}
