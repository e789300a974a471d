/**
 * Fills an empty sorted set with members in ascending order. They are packed in a buffer first, so the record grows
 * only once.
 */

import assert from 'node:assert';
import { Buf } from '../../protocol/bytes.ts';
import { ElementWriter } from '../../structures/listpack.ts';
import { fillPacked, type PackedLimits } from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';
import { encodeScore } from './packed.ts';
import { appendMember, reserveSortedSetMembers } from './sorted-set.ts';

/** An upper bound for a member's header and backlen plus its encoded score. */
const MAX_OVERHEAD_BYTES = 32;
const element = new ElementWriter();

export class SortedSetBuilder {
  private readonly buffer = Buf.allocate(16 * 1024);
  private bufferedBytes = 0;
  private bufferedCount = 0;

  /** `count` calls of `add` must follow, and then `finish`. */
  begin(value: Value, limits: PackedLimits, count: number): void {
    assert(this.bufferedCount === 0, 'the previous set of this builder was not finished');
    reserveSortedSetMembers(value, limits, count);
  }

  add(value: Value, limits: PackedLimits, buf: Buf, start: number, size: number, score: number): void {
    const { buffer, bufferedBytes } = this;
    const fits = size <= limits.listpackValueBytes && bufferedBytes + size + MAX_OVERHEAD_BYTES <= buffer.size;
    if (fits && value.size === 0) {
      this.bufferedBytes = encodeScore(score).write(
        buffer,
        element.setText(buf, start, size).write(buffer, bufferedBytes),
      );
      this.bufferedCount++;
    } else {
      this.finish(value);
      appendMember(value, limits, buf, start, size, score);
    }
  }

  finish(value: Value): void {
    if (this.bufferedCount === 0) return;
    fillPacked(value, this.buffer, 0, this.bufferedBytes, this.bufferedCount);
    this.bufferedBytes = 0;
    this.bufferedCount = 0;
  }
}
