/**
 * A process-wide pool of short-lived buffers for requests and replies. Sizes are powers of two.
 *
 * An idle connection has no buffer, and busy connections share the few that are already in cache.
 *
 * New buffers cost page faults, and a major garbage collection for every 64 MB: two thirds of the time with replies of
 * 70 KB. The pool therefore retains the working set, and drops buffers that were unused for a second.
 */

import { Buf, copyBytes } from './bytes.ts';
import { setTimeout } from './real-timers.ts';

const MIN_SHIFT = 10;
const MAX_POOLED_SHIFT = 25;
const MAX_IDLE_BYTES = 256 * 1024 * 1024;
/** A pool of at most this size is not trimmed. */
const MAX_UNTRIMMED_BYTES = 1024 * 1024;
const TRIM_INTERVAL_MS = 1000;
/** The size limit of a connection's buffers. */
export const MAX_BUFFER_BYTES = 2 ** 31;

const pools: Buf[][] = Array.from({ length: MAX_POOLED_SHIFT + 1 }, () => []);
/** For each size, the number of buffers that have stayed in the pool since the last trim. */
const unusedCounts = new Int32Array(MAX_POOLED_SHIFT + 1);
let idleBytes = 0;
let isTrimScheduled = false;

function getSizeShift(sizeBytes: number): number {
  return Math.max(MIN_SHIFT, 32 - Math.clz32(sizeBytes - 1));
}

export function acquireBuffer(minBytes: number): Buf {
  const shift = getSizeShift(minBytes);
  const buf = shift <= MAX_POOLED_SHIFT ? pools[shift].pop() : undefined;
  if (buf === undefined) return Buf.allocate(2 ** shift);
  idleBytes -= buf.size;
  unusedCounts[shift] = Math.min(unusedCounts[shift], pools[shift].length);
  return buf;
}

/** Returns a buffer from `acquireBuffer` to the pool. It must not be in use, even in a socket's write queue. */
export function releaseBuffer(buf: Buf): void {
  const shift = getSizeShift(buf.size);
  if (buf.size === 0 || shift > MAX_POOLED_SHIFT || idleBytes + buf.size > MAX_IDLE_BYTES) return;
  pools[shift].push(buf);
  idleBytes += buf.size;
  if (!isTrimScheduled) scheduleTrim();
}

function scheduleTrim(): void {
  isTrimScheduled = idleBytes > MAX_UNTRIMMED_BYTES;
  if (isTrimScheduled) setTimeout(trimPools, TRIM_INTERVAL_MS).unref();
}

function trimPools(): void {
  pools.forEach((pool, shift) => {
    idleBytes -= pool.splice(0, unusedCounts[shift]).length << shift;
    unusedCounts[shift] = pool.length;
  });
  scheduleTrim();
}

/** Returns a buffer of at least `minBytes` that starts with a range of `buf`, and releases `buf`. */
export function resizeBuffer(buf: Buf, keepOffset: number, keepBytes: number, minBytes: number): Buf {
  const resized = acquireBuffer(minBytes);
  copyBytes(buf, keepOffset, resized, 0, keepBytes);
  releaseBuffer(buf);
  return resized;
}
