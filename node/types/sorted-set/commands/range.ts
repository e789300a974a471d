/** A range of a sorted set, specified by ranks, scores or members, and resolved to ranks. */
import type { Args } from '../../../protocol/args.ts';
import { Buf } from '../../../protocol/bytes.ts';
import { ReplyError } from '../../../protocol/errors.ts';
import { parseDouble, parseHexadecimalDouble } from '../../../protocol/numbers.ts';
import type { Value } from '../../../structures/value.ts';
import { getRangeLength, getRangeStart } from '../../shared/index-range.ts';
import { Boundary } from '../boundary.ts';
import { SortedSetReader } from '../reader.ts';
import { countBefore, getSortedSetSize } from '../sorted-set.ts';

export const enum RangeBy {
  Rank,
  Score,
  Lex,
}

const enum Char {
  Open = 40,
  Plus = 43,
  Minus = 45,
  Closed = 91,
}

const BAD_SCORE = new ReplyError('ERR min or max is not a float');
const BAD_MEMBER = new ReplyError('ERR min or max not valid string range item');

const reader = new SortedSetReader();

/** Call `parse`, then `resolve`. */
export class SortedSetRange {
  /** The lowest rank in the range. */
  from = 0;
  count = 0;
  /** True if the range is specified, limited and read from its high end. */
  reverse = false;
  private by = RangeBy.Rank;
  private start = 0;
  private stop = 0;
  private readonly min = new Boundary();
  private readonly max = new Boundary();

  /** Parses the arguments at `index` and `index + 1`. */
  parse(args: Args, index: number, by: RangeBy, reverse: boolean): void {
    this.by = by;
    this.reverse = reverse;
    if (by === RangeBy.Rank) {
      this.start = args.getInt(index);
      this.stop = args.getInt(index + 1);
      return;
    }
    const parseBound = by === RangeBy.Score ? parseScoreBound : parseMemberBound;
    parseBound(args, reverse ? index + 1 : index, this.min, false);
    parseBound(args, reverse ? index : index + 1, this.max, true);
  }

  /**
   * `offset` and `maxCount` are the arguments of LIMIT: a negative offset selects nothing, and a negative count is no
   * limit.
   */
  resolve(value: Value, offset = 0, maxCount = -1): void {
    if (this.by === RangeBy.Rank) {
      const size = getSortedSetSize(value);
      const first = getRangeStart(this.start, size);
      this.count = getRangeLength(this.start, this.stop, size);
      this.from = this.reverse ? size - first - this.count : first;
    } else if (this.by === RangeBy.Lex && hasMixedScores(value)) this.resolveByScan(value, offset, maxCount);
    else {
      this.from = countBefore(value, this.min);
      this.count = Math.max(countBefore(value, this.max) - this.from, 0);
      this.applyLimit(offset, maxCount);
    }
  }

  /**
   * With mixed scores the members are not in lexical order, and a search would depend on the set's encoding, which a
   * replica need not share. So, as in Valkey, the range is the run that starts at the first member within the bound at
   * which the iteration starts.
   */
  private resolveByScan(value: Value, offset: number, maxCount: number): void {
    const size = getSortedSetSize(value);
    const isWithinMin = () => !isMemberBefore(this.min);
    const isWithinMax = () => isMemberBefore(this.max);
    const [isWithinStartBound, isWithinEndBound] = this.reverse
      ? [isWithinMax, isWithinMin]
      : [isWithinMin, isWithinMax];
    this.from = this.count = 0;
    reader.open(value, 0, 1).next();
    if (offset < 0 || !isWithinMax()) return;
    reader.open(value, size - 1, 1).next();
    if (!isWithinMin()) return;

    let skippedCount = 0;
    reader.open(value, 0, size, this.reverse);
    while (reader.next() && !isWithinStartBound()) skippedCount++;
    if (!isWithinEndBound()) return;
    let hasMember = true;
    for (let remainingCount = offset; remainingCount > 0 && hasMember; remainingCount--, skippedCount++)
      hasMember = reader.next();
    for (; hasMember && this.count !== maxCount && isWithinEndBound(); hasMember = reader.next()) this.count++;
    if (this.count > 0) this.from = this.reverse ? size - skippedCount - this.count : skippedCount;
  }

  private applyLimit(offset: number, count: number): void {
    const skippedCount = offset < 0 ? this.count : Math.min(offset, this.count);
    const remainingCount = this.count - skippedCount;
    this.count = count < 0 ? remainingCount : Math.min(count, remainingCount);
    this.from += this.reverse ? remainingCount - this.count : skippedCount;
  }
}

function hasMixedScores(value: Value): boolean {
  reader.open(value, 0, 1).next();
  const minScore = reader.score;
  reader.open(value, getSortedSetSize(value) - 1, 1).next();
  return reader.score !== minScore;
}

/** Returns true if the current member of `reader` sorts before the lexical `bound`. */
function isMemberBefore(bound: Boundary): boolean {
  return bound.isEnd ? bound.isAfter : bound.isAfterMember(reader.buf, reader.start, reader.size);
}

function parseScoreBound(args: Args, index: number, bound: Boundary, isMax: boolean): void {
  const isExclusive = args.getSize(index) > 0 && args.buf.bytes[args.getStart(index)] === Char.Open;
  const start = args.getStart(index) + (isExclusive ? 1 : 0);
  const size = args.getSize(index) - (isExclusive ? 1 : 0);
  let score = parseDouble(args.buf, start, size);
  if (Number.isNaN(score)) {
    // Unlike a score, a bound may overflow, underflow or start with white space.
    const text = args.buf.getText(start, size).replace(/^[ \t-\r]+/, '');
    if (/x/i.test(text)) score = parseHexadecimalDouble(text);
    else score = /^[\d.e+-]+$/i.test(text) ? Number(text) : parseDouble(Buf.of(text), 0, text.length);
    if (Number.isNaN(score)) throw BAD_SCORE;
  }
  bound.setScore(score, isMax !== isExclusive);
}

function parseMemberBound(args: Args, index: number, bound: Boundary, isMax: boolean): void {
  const start = args.getStart(index);
  const size = args.getSize(index);
  const prefix = size === 0 ? 0 : args.buf.bytes[start];
  if (prefix === Char.Open || prefix === Char.Closed) {
    bound.setMember(Number.NaN, args.buf, start + 1, size - 1, isMax === (prefix === Char.Closed));
  } else if (size === 1 && prefix === Char.Minus) bound.setScore(Number.NEGATIVE_INFINITY, false);
  else if (size === 1 && prefix === Char.Plus) bound.setScore(Number.POSITIVE_INFINITY, true);
  else throw BAD_MEMBER;
}
