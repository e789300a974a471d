/** The public exports of `slotkeep/patterns`. */

export { type Cache, type CacheOptions, createCache, type GetOptions } from './cache.ts';
export type { Loader } from './cache-entries.ts';
export { type AddOptions, createDelayQueue, type DelayQueue, type DelayQueueOptions } from './delay-queue.ts';
export { createIdGenerator, type IdGenerator } from './ids.ts';
export type { DeadLetter, Job } from './job.ts';
export type { Jsonified } from './json.ts';
export {
  createLeaderboard,
  type Leaderboard,
  type LeaderboardEntry,
  type LeaderboardOptions,
  type Page,
} from './leaderboard.ts';
export { type AcquireOptions, createLock, type Lock, type LockHandle, type LockOptions } from './lock.ts';
export {
  createGcraLimiter,
  createSlidingWindowLimiter,
  type GcraOptions,
  type RateLimiter,
  type RateLimitResult,
  type SlidingWindowOptions,
} from './rate-limiter.ts';
export { createWorkQueue, type WorkQueue, type WorkQueueOptions } from './work-queue.ts';
export type { Handler, Worker, WorkerOptions } from './worker.ts';
export { createWriteBackCache, type WriteBackCache, type WriteBackOptions } from './write-back-cache.ts';
