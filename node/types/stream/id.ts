/**
 * A stream id: a time in milliseconds and a sequence number, both unsigned 64-bit integers.
 *
 * Each is kept as two 32-bit halves, which is exact without BigInt. Stored, an id
 * is 16 big-endian bytes, as in an RDB file. Ids are mutable, so that a command can
 * reuse a few instead of allocating one for each entry.
 */
import type { Buf } from '../../protocol/bytes.ts';
import type { Int64 } from '../../protocol/numbers.ts';

export const enum Id {
  Bytes = 16,
}

const enum Half {
  Max = 0xffff_ffff,
  Span = 0x1_0000_0000,
  /** A value whose high half is smaller than this in magnitude is a safe integer. */
  SafeHigh = 0x1f_ffff,
}

function getHighHalf(value: Int64): number {
  return typeof value === 'number' ? Math.floor(value / Half.Span) : Number(value >> 32n);
}

function getLowHalf(value: Int64): number {
  return typeof value === 'number' ? value >>> 0 : Number(BigInt.asUintN(32, value));
}

/** `low` may be negative, as in a difference. */
function joinHalves(high: number, low: number): Int64 {
  if (Math.abs(high) < Half.SafeHigh) return high * Half.Span + low;
  return (BigInt(high) << 32n) + BigInt(low);
}

/** Joins the halves of a difference to a signed 64-bit integer, with wraparound. */
function joinDelta(high: number, low: number): Int64 {
  // As an int32 it is a small integer to V8, and is passed around without being boxed.
  if (high === 0 && low === (low | 0)) return low | 0;
  const value = joinHalves(high, low);
  return typeof value === 'number' ? value : BigInt.asIntN(64, value);
}

export class StreamId {
  msHigh = 0;
  msLow = 0;
  seqHigh = 0;
  seqLow = 0;

  get ms(): Int64 {
    return joinHalves(this.msHigh, this.msLow);
  }

  get seq(): Int64 {
    return joinHalves(this.seqHigh, this.seqLow);
  }

  get isMin(): boolean {
    return (this.msHigh | this.msLow | this.seqHigh | this.seqLow) === 0;
  }

  get isMax(): boolean {
    return (this.msHigh & this.msLow & this.seqHigh & this.seqLow) === -1;
  }

  /** Both parts are taken modulo 2^64, so -1 means the maximum. */
  set(ms: Int64, seq: Int64): this {
    return this.setHalves(getHighHalf(ms) >>> 0, getLowHalf(ms), getHighHalf(seq) >>> 0, getLowHalf(seq));
  }

  setHalves(msHigh: number, msLow: number, seqHigh: number, seqLow: number): this {
    this.msHigh = msHigh;
    this.msLow = msLow;
    this.seqHigh = seqHigh;
    this.seqLow = seqLow;
    return this;
  }

  copy(from: StreamId): this {
    return this.setHalves(from.msHigh, from.msLow, from.seqHigh, from.seqLow);
  }

  /** Sets this id to `base` plus `msDelta` and `seqDelta`. */
  setSum(base: StreamId, msDelta: Int64, seqDelta: Int64): void {
    if (typeof msDelta === 'number' && typeof seqDelta === 'number') {
      const msLow = base.msLow + msDelta;
      const seqLow = base.seqLow + seqDelta;
      if (msLow >= 0 && msLow <= Half.Max && seqLow >= 0 && seqLow <= Half.Max) {
        this.setHalves(base.msHigh, msLow, base.seqHigh, seqLow);
        return;
      }
    }
    this.setSumWithCarries(base, msDelta, seqDelta);
  }

  private setSumWithCarries(base: StreamId, msDelta: Int64, seqDelta: Int64): void {
    const msLow = base.msLow + getLowHalf(msDelta);
    const seqLow = base.seqLow + getLowHalf(seqDelta);
    this.msHigh = (base.msHigh + getHighHalf(msDelta) + (msLow > Half.Max ? 1 : 0)) >>> 0;
    this.msLow = msLow >>> 0;
    this.seqHigh = (base.seqHigh + getHighHalf(seqDelta) + (seqLow > Half.Max ? 1 : 0)) >>> 0;
    this.seqLow = seqLow >>> 0;
  }

  getMsDelta(base: StreamId): Int64 {
    return joinDelta(this.msHigh - base.msHigh, this.msLow - base.msLow);
  }

  getSeqDelta(base: StreamId): Int64 {
    return joinDelta(this.seqHigh - base.seqHigh, this.seqLow - base.seqLow);
  }

  /** Advances to the next id. At the maximum id it changes nothing and returns false. */
  increment(): boolean {
    if (this.isMax) return false;
    this.setSum(this, (this.seqHigh & this.seqLow) === -1 ? 1 : 0, 1);
    return true;
  }

  decrement(): boolean {
    if (this.isMin) return false;
    this.setSum(this, (this.seqHigh | this.seqLow) === 0 ? -1 : 0, -1);
    return true;
  }

  hasSameMs(other: StreamId): boolean {
    return this.msLow === other.msLow && this.msHigh === other.msHigh;
  }

  /** Returns -1, 0 or 1. */
  compare(other: StreamId): number {
    if (this.msHigh !== other.msHigh) return this.msHigh < other.msHigh ? -1 : 1;
    if (this.msLow !== other.msLow) return this.msLow < other.msLow ? -1 : 1;
    if (this.seqHigh !== other.seqHigh) return this.seqHigh < other.seqHigh ? -1 : 1;
    if (this.seqLow !== other.seqLow) return this.seqLow < other.seqLow ? -1 : 1;
    return 0;
  }

  /** Like `compare`, with a stored id. */
  compareStored(view: DataView, offset: number): number {
    const difference =
      this.msHigh - view.getUint32(offset) ||
      this.msLow - view.getUint32(offset + 4) ||
      this.seqHigh - view.getUint32(offset + 8) ||
      this.seqLow - view.getUint32(offset + 12);
    return difference < 0 ? -1 : difference > 0 ? 1 : 0;
  }

  load({ view }: Buf, offset: number): this {
    return this.setHalves(
      view.getUint32(offset),
      view.getUint32(offset + 4),
      view.getUint32(offset + 8),
      view.getUint32(offset + 12),
    );
  }

  store({ view }: Buf, offset: number): void {
    view.setUint32(offset, this.msHigh);
    view.setUint32(offset + 4, this.msLow);
    view.setUint32(offset + 8, this.seqHigh);
    view.setUint32(offset + 12, this.seqLow);
  }

  toString(): string {
    return `${this.ms}-${this.seq}`;
  }
}

export const MIN_ID = new StreamId();
export const MAX_ID = new StreamId().set(-1, -1);
