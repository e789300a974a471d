/** Sorted sets in RDB. Sets of every size are written with binary scores, which need no formatting. */

import { type ElementIteratorClass, Listpack, Ziplist } from '../../codec/elements.ts';
import { checkFormat, RdbType } from '../../codec/format.ts';
import { addToDuplicateFilter, resetDuplicateFilter } from '../../codec/listpack-copy.ts';
import { Field, type RdbReader, type RdbString } from '../../codec/reader.ts';
import { ELEMENTS_PER_STEP, type ValueCodec } from '../../codec/value-codec.ts';
import { type RdbWriter, STEP_BYTES, type Steps } from '../../codec/writer.ts';
import { parseDouble } from '../../protocol/numbers.ts';
import type { PackedLimits } from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';
import { SortedSetBuilder } from './builder.ts';
import { SortedSetEncoding } from './indexed.ts';
import { SortedSetReader } from './reader.ts';
import { getSortedSetSize, MemberFinder, reserveSortedSetMembers } from './sorted-set.ts';

/** A score as text starts with its size, or with one of these for NaN, infinity and minus infinity. */
const FIRST_SPECIAL_SCORE = 253;
const SPECIAL_SCORES = [Number.NaN, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
const MAX_SCORE_CHARS = 1024;

const finder = new MemberFinder();

export const sortedSetCodec: ValueCodec<PackedLimits> = {
  getRdbType: () => RdbType.SortedSet,
  write,
  readers: {
    [RdbType.SortedSet]: readMembers,
    [RdbType.SortedSetText]: readMembersWithTextScores,
    [RdbType.SortedSetZiplist]: (input, set, limits) => readPacked(input, set, limits, Ziplist),
    [RdbType.SortedSetListpack]: (input, set, limits) => readPacked(input, set, limits, Listpack),
  },
};

/** A pool, since each reader allocates a buffer, which is too expensive for each small set. */
const readerPool: SortedSetReader[] = [];

function* write(out: RdbWriter, set: Value): Steps {
  const count = getSortedSetSize(set);
  out.writeLength(count);
  // Redis's skiplist loads fastest from the highest down, and a packed set from the lowest up.
  const members = (readerPool.pop() ?? new SortedSetReader()).open(
    set,
    0,
    count,
    set.encoding !== SortedSetEncoding.Packed,
  );
  while (members.next()) {
    if (members.size > STEP_BYTES) yield* out.writeLongString(members.buf, members.start, members.size);
    else out.writeString(members.buf, members.start, members.size);
    out.writeDouble(members.score);
    if (out.shouldYield()) yield;
  }
  readerPool.push(members);
}

/** A pool, since several loads may be in progress and each builder allocates a buffer. */
const builderPool: SortedSetBuilder[] = [];

/** Adds members in any order. A packed set appends those that arrive in ascending order without a search. */
class SortedSetLoader {
  private readonly set: Value;
  private readonly limits: PackedLimits;
  private readonly builder = builderPool.pop() ?? new SortedSetBuilder();
  private readonly generation = resetDuplicateFilter();
  private maxScore = Number.NEGATIVE_INFINITY;
  private count = 0;

  constructor(set: Value, limits: PackedLimits) {
    this.limits = limits;
    this.set = set;
  }

  add({ buf, start, size }: RdbString, score: number, expectedCount = 1): void {
    const { set, limits, builder } = this;
    checkFormat(!Number.isNaN(score), 'a score is not a number');
    if (this.count++ === 0) reserveSortedSetMembers(set, limits, expectedCount);
    const fitsPacked = set.encoding === SortedSetEncoding.Packed && this.count <= limits.listpackEntries;
    if (fitsPacked && addToDuplicateFilter(this.generation, buf, start, start + size) && score > this.maxScore) {
      builder.add(set, limits, buf, start, size, score);
    } else {
      builder.finish(set);
      checkFormat(!finder.find(set, buf, start, size), 'a sorted set has a duplicate member');
      finder.add(set, limits, score);
    }
    this.maxScore = Math.max(this.maxScore, score);
  }

  finish(): void {
    this.builder.finish(this.set);
    builderPool.push(this.builder);
  }
}

function* readMembers(input: RdbReader, set: Value, limits: PackedLimits): Steps {
  const loader = new SortedSetLoader(set, limits);
  const count = yield* input.awaitLength();
  for (let i = 0; i < count; i++) {
    while (!input.hasFields(Field.String, 8)) yield;
    loader.add(input.readString(input.name), input.readDouble(), count);
  }
  loader.finish();
}

function* readMembersWithTextScores(input: RdbReader, set: Value, limits: PackedLimits): Steps {
  const loader = new SortedSetLoader(set, limits);
  for (let remainingCount = yield* input.awaitLength(); remainingCount > 0; remainingCount--) {
    const member = (yield* input.awaitString(input.name)).detach();
    while (!input.hasFields(1)) yield;
    const size = input.readByte();
    if (size >= FIRST_SPECIAL_SCORE) loader.add(member, SPECIAL_SCORES[size - FIRST_SPECIAL_SCORE]);
    else {
      while (!input.hasFields(size)) yield;
      loader.add(member, parseDouble(input.buf, input.skip(size), size));
    }
  }
  loader.finish();
}

function* readPacked(input: RdbReader, set: Value, limits: PackedLimits, IteratorClass: ElementIteratorClass): Steps {
  const loader = new SortedSetLoader(set, limits);
  const elements = new IteratorClass(yield* input.awaitString(input.packed));
  for (let i = 1; elements.hasNext(); i++) {
    const member = elements.readNext(input.name);
    const { buf, start, size } = elements.readNext(input.value);
    loader.add(member, size > MAX_SCORE_CHARS ? Number.NaN : parseDouble(buf, start, size));
    if (i % ELEMENTS_PER_STEP === 0) yield;
  }
  loader.finish();
}
