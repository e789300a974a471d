/** Members with scores that one command collects, outside the allocator, before it sorts them and replies or stores. */

import { hashArg, hashBytes } from '../../memory/hash.ts';
import { ArgsBuilder } from '../../protocol/args.ts';
import { type Buf, compareBytes } from '../../protocol/bytes.ts';
import { ReplyError } from '../../protocol/errors.ts';
import type { PackedLimits } from '../../structures/packed.ts';
import { sortByKeys } from '../../structures/sorting.ts';
import type { Value } from '../../structures/value.ts';
import { SortedSetBuilder } from './builder.ts';
import { MAX_RESULT_BYTES, MAX_RESULT_MEMBERS } from './result-limits.ts';

/** A member's header, score, index entry and tree entry. */
const STORED_OVERHEAD_BYTES = 40;
const TOO_LARGE = new ReplyError(`ERR the result would exceed 1 GB or ${MAX_RESULT_MEMBERS} members`);
const MAX_RETAINED_BYTES = 256 * 1024;
const INITIAL_TABLE_SIZE = 64;

const setBuilder = new SortedSetBuilder();

export function checkResultSize(memberCount: number, memberBytes: number): void {
  if (memberCount > MAX_RESULT_MEMBERS || memberBytes > MAX_RESULT_BYTES) throw TOO_LARGE;
}

export class ScoredList {
  private builder = new ArgsBuilder();
  /** Member i is argument i. */
  members = this.builder.args;
  scores = new Float64Array(INITIAL_TABLE_SIZE);
  private sizeBytes = 0;
  /** A hash table for `intern`, in the first `tableSize` elements. Each is a position plus one, or 0 if empty. */
  private table = new Int32Array(INITIAL_TABLE_SIZE);
  private tableSize = 0;

  get count(): number {
    return this.members.count;
  }

  /** Estimates the memory that `storeIn` allocates. */
  estimateStoredBytes(): number {
    return this.sizeBytes + this.count * STORED_OVERHEAD_BYTES;
  }

  /** Also releases the memory of a large result. */
  clear(): void {
    if (this.sizeBytes + this.scores.byteLength > MAX_RETAINED_BYTES) {
      this.builder = new ArgsBuilder();
      this.members = this.builder.args;
      this.scores = new Float64Array(INITIAL_TABLE_SIZE);
      this.table = new Int32Array(INITIAL_TABLE_SIZE);
    }
    this.builder.reset();
    this.sizeBytes = 0;
    this.tableSize = 0;
  }

  add(buf: Buf, start: number, size: number, score: number): void {
    const { count } = this;
    this.sizeBytes += size;
    checkResultSize(count + 1, this.sizeBytes);
    if (count === this.scores.length) {
      const scores = new Float64Array(2 * count);
      scores.set(this.scores);
      this.scores = scores;
    }
    this.scores[count] = score;
    this.builder.add(buf, start, size);
  }

  /** Returns the position of a member, adding it with the score NaN if it is new. Do not mix with `add`. */
  intern(buf: Buf, start: number, size: number): number {
    if (2 * this.count >= this.tableSize) this.growTable();
    const index = this.probeTable(buf, start, size);
    if (this.table[index] === 0) {
      this.add(buf, start, size, Number.NaN);
      this.table[index] = this.count;
    }
    return this.table[index] - 1;
  }

  /** Returns the position of a member that `intern` has added, or -1. */
  findPosition(buf: Buf, start: number, size: number): number {
    return this.count === 0 ? -1 : this.table[this.probeTable(buf, start, size)] - 1;
  }

  /** Returns the positions of the members whose score is not NaN, in the order of a sorted set. */
  getSortedPositions(): number[] {
    const positions: number[] = [];
    for (let i = 0; i < this.count; i++) if (!Number.isNaN(this.scores[i])) positions.push(i);
    sortByKeys(positions, this.scores, this.compareMembers);
    return positions;
  }

  /** Fills an empty sorted set with the members at `positions`, the result of `getSortedPositions`. */
  storeIn(value: Value, limits: PackedLimits, positions: readonly number[]): void {
    const { members, scores } = this;
    setBuilder.begin(value, limits, positions.length);
    for (const i of positions)
      setBuilder.add(value, limits, members.buf, members.getStart(i), members.getSize(i), scores[i]);
    setBuilder.finish(value);
  }

  private readonly compareMembers = (a: number, b: number): number => {
    const { members } = this;
    return compareBytes(
      members.buf,
      members.getStart(a),
      members.getSize(a),
      members.buf,
      members.getStart(b),
      members.getSize(b),
    );
  };

  /** Returns the index in `table` of a member, or of the empty entry where it belongs. */
  private probeTable(buf: Buf, start: number, size: number): number {
    const { table, members } = this;
    const mask = this.tableSize - 1;
    let index = hashBytes(buf, start, size) & mask;
    while (table[index] !== 0 && !members.equals(table[index] - 1, buf, start, size)) index = (index + 1) & mask;
    return index;
  }

  private growTable(): void {
    const size = Math.max(4 * this.tableSize, INITIAL_TABLE_SIZE);
    if (size > this.table.length) this.table = new Int32Array(size);
    else this.table.fill(0, 0, size);
    this.tableSize = size;
    for (let i = 0; i < this.count; i++) {
      let index = hashArg(this.members, i) & (size - 1);
      while (this.table[index] !== 0) index = (index + 1) & (size - 1);
      this.table[index] = i + 1;
    }
  }
}
