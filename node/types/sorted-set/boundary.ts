/** A position between two members in the order of a sorted set: by score, and by bytes among equal scores. */
import { type Buf, compareBytes, EMPTY_BUF } from '../../protocol/bytes.ts';

export class Boundary {
  /** NaN is neither above nor below any score, so the member's bytes alone decide the order. */
  score = Number.NaN;
  hasMember = false;
  buf = EMPTY_BUF;
  start = 0;
  size = 0;
  /** True if the position is after the members that equal it, false if before them. */
  isAfter = false;

  setScore(score: number, isAfter: boolean): this {
    this.score = score;
    this.hasMember = false;
    this.isAfter = isAfter;
    return this;
  }

  setMember(score: number, buf: Buf, start: number, size: number, isAfter: boolean): this {
    this.setScore(score, isAfter);
    this.hasMember = true;
    this.buf = buf;
    this.start = start;
    this.size = size;
    return this;
  }

  /** True if the position is beyond all possible members, on the side that `isAfter` selects. */
  get isEnd(): boolean {
    return !this.hasMember && this.score === (this.isAfter ? Infinity : -Infinity);
  }

  /** Returns true if this position is after a member whose score ties with it. Requires `hasMember`. */
  isAfterMember(buf: Buf, start: number, size: number): boolean {
    const order = compareBytes(buf, start, size, this.buf, this.start, this.size);
    return order < 0 || (order === 0 && this.isAfter);
  }
}
