/**
 * The 22-bit LRU or LFU field of each key.
 *
 * By default it holds the time of the last access in seconds, which wraps after 48 days. Under an LFU policy it holds
 * the minute of the last access (14 bits) and a counter (8 bits) that grows logarithmically with accesses and decays
 * with idle time.
 */

import type { Random } from '../platform/random.ts';
import type { Entry } from './entry.ts';

const enum Clock {
  SecondsMask = 0x3fffff,
  MinutesMask = 0x3fff,
  /** A new key starts above zero, so that it is not evicted before it can be accessed. */
  InitialCounter = 5,
  MaxCounter = 255,
}

export class AccessClock {
  isLfu = false;
  logFactor = 10;
  decayMinutes = 1;
  private seconds = 0;
  private minutes = 0;
  private readonly random: Random;

  constructor(random: Random) {
    this.random = random;
  }

  setTime(nowMs: number): void {
    this.seconds = (nowMs / 1000) & Clock.SecondsMask;
    this.minutes = (nowMs / 60_000) & Clock.MinutesMask;
  }

  /** The clock of a new key. */
  get initial(): number {
    return this.isLfu ? this.encodeFrequency(Clock.InitialCounter) : this.seconds;
  }

  /** Returns the clock for a restored key. Only the value that the policy uses is kept; -1 means unknown. */
  getRestoredClock(idleTimeSeconds: number, counter: number): number {
    if (this.isLfu) return counter < 0 ? this.initial : this.encodeFrequency(counter);
    // Half the clock's range, so that a very old key does not soon wrap around and look new.
    return (this.seconds - Math.min(Math.max(idleTimeSeconds, 0), Clock.SecondsMask >> 1)) & Clock.SecondsMask;
  }

  touch(entry: Entry): void {
    entry.clock = this.isLfu ? this.encodeFrequency(this.incrementCounter(this.getFrequency(entry))) : this.seconds;
  }

  getIdleSeconds(entry: Entry): number {
    return (this.seconds - entry.clock) & Clock.SecondsMask;
  }

  getFrequency(entry: Entry): number {
    const idleMinutes = (this.minutes - (entry.clock >> 8)) & Clock.MinutesMask;
    const decay = this.decayMinutes === 0 ? 0 : Math.floor(idleMinutes / this.decayMinutes);
    return Math.max(0, (entry.clock & Clock.MaxCounter) - decay);
  }

  /** Returns a score that is higher for a better eviction candidate. */
  getEvictionScore(entry: Entry): number {
    return this.isLfu ? Clock.MaxCounter - this.getFrequency(entry) : this.getIdleSeconds(entry);
  }

  private encodeFrequency(counter: number): number {
    return (this.minutes << 8) | counter;
  }

  private incrementCounter(counter: number): number {
    const odds = Math.max(0, counter - Clock.InitialCounter) * this.logFactor + 1;
    return counter < Clock.MaxCounter && this.random.nextFraction() * odds < 1 ? counter + 1 : counter;
  }
}
