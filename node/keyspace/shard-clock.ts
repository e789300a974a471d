/**
 * The wall clock by which keys expire. It is the host's, unless that is ahead of the shard's primary: then it lags by
 * the difference, so that a failover to this node expires nothing early.
 */
import type { Clock } from '../platform/platform.ts';

/** The lag shrinks by this fraction of the elapsed time, well within the clock drift that lock clients allow for. */
const SLEW_RATE = 0.001;

export class ShardClock {
  /** How far this clock was behind the host's at the last reading. An integer, never negative. */
  lagMs = 0;
  readonly host: Clock;
  private anchorWallMs = 0;
  private anchorMonotonicMs = 0;

  constructor(host: Clock) {
    this.host = host;
  }

  /** A lagging clock advances with the monotonic clock, so correcting the host's clock ends the lag without a jump. */
  readMs(): number {
    const hostMs = this.host.readWallMs();
    if (this.lagMs === 0) return hostMs;
    const elapsedMs = this.host.readMonotonicMs() - this.anchorMonotonicMs;
    this.lagMs = Math.max(0, hostMs - this.anchorWallMs - Math.floor(elapsedMs * (1 + SLEW_RATE)));
    return hostMs - this.lagMs;
  }

  setLag(lagMs: number): void {
    this.lagMs = lagMs;
    this.anchorWallMs = this.host.readWallMs() - lagMs;
    this.anchorMonotonicMs = this.host.readMonotonicMs();
  }
}
