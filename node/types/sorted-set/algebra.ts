/** Unions, intersections and differences of sorted sets. A plain set counts as one whose scores are all 1. */
import type { Buf } from '../../protocol/bytes.ts';
import { reportProgress } from '../../protocol/progress.ts';
import { MemberName } from '../../structures/member-table.ts';
import type { Value } from '../../structures/value.ts';
import { getMemberBytes, getSetSize, isSetMember, scanSet } from '../set/set.ts';
import { SortedSetReader } from './reader.ts';
import type { ScoredList } from './scored-list.ts';
import { getSortedSetSize, MemberFinder } from './sorted-set.ts';

export const enum Aggregate {
  Sum,
  Min,
  Max,
  /** The sum of the weights of the operands that have the member. */
  Count,
}

/** Returns false to stop the iteration. */
type Visit = (buf: Buf, start: number, size: number, score: number) => boolean;

type SizedValue = Value & { readonly totalBytes: number };

const SET_MEMBERS_PER_STEP = 256;
const finder = new MemberFinder();
const reader = new SortedSetReader();
const name = new MemberName();

export class Operand {
  weight = 1;
  /** True if `weight` times one of its scores was NaN, as 0 times infinity is. */
  hadNanProduct = false;
  /**
   * The rule of Redis, and of Valkey before 9.2, for such a product in any operand of an intersection but the smallest:
   * it makes a sum 0, and is ignored by MIN and MAX. Otherwise the product counts as 0.
   */
  keepsNanProducts = false;
  readonly size: number;
  /** Undefined for a missing key. */
  private readonly value: SizedValue | undefined;
  private readonly isPlainSet: boolean;

  constructor(value: SizedValue | undefined, isPlainSet: boolean) {
    this.value = value;
    this.isPlainSet = isPlainSet;
    this.size = value === undefined ? 0 : isPlainSet ? getSetSize(value) : getSortedSetSize(value);
  }

  /** Estimates the memory of the value from a sample. */
  estimateBytes(): number {
    return this.value?.totalBytes ?? 0;
  }

  /** Returns NaN if the member is missing. */
  getScore(buf: Buf, start: number, size: number): number {
    const { value } = this;
    reportProgress();
    if (value === undefined) return Number.NaN;
    if (this.isPlainSet) return isSetMember(value, name.setBytes(buf, start, size)) ? 1 : Number.NaN;
    finder.find(value, buf, start, size);
    return finder.score;
  }

  /** `visit` may search any operand, but not iterate over one. */
  iterate(visit: Visit): void {
    const { value } = this;
    if (value === undefined) return;
    if (this.isPlainSet) return forEachInSet(value, visit);
    reader.open(value, 0, this.size);
    while (reader.next()) if (!visit(reader.buf, reader.start, reader.size, reader.score)) return;
  }
}

function forEachInSet(set: Value, visit: Visit): void {
  let shouldContinue = true;
  let cursor = 0;
  const visitHandle = (handle: number) => {
    const { buf, start, size } = getMemberBytes(set, handle);
    shouldContinue &&= visit(buf, start, size, 1);
  };
  do cursor = scanSet(set, cursor, SET_MEMBERS_PER_STEP, visitHandle);
  while (cursor !== 0 && shouldContinue);
}

/** Zero times infinity, and the sum of opposite infinities, count as 0. */
function replaceNan(score: number): number {
  return Number.isNaN(score) ? 0 : score;
}

function weighScore(aggregate: Aggregate, score: number, operand: Operand, keepsNan = false): number {
  const product = aggregate === Aggregate.Count ? operand.weight : score * operand.weight;
  if (!Number.isNaN(product)) return product;
  operand.hadNanProduct = true;
  return keepsNan ? product : 0;
}

function combineScores(aggregate: Aggregate, total: number, score: number): number {
  if (aggregate === Aggregate.Sum || aggregate === Aggregate.Count) return replaceNan(total + score);
  return (aggregate === Aggregate.Min ? score < total : score > total) ? score : total;
}

/** The order of `operands` also determines the order in which scores are added, and so their rounding. */
function sortSmallestFirst(operands: Operand[]): void {
  if (operands.length > 2) operands.sort((a, b) => a.size - b.size);
  else if (operands.length === 2 && operands[1].size < operands[0].size) operands.reverse();
}

export function computeUnion(operands: Operand[], aggregate: Aggregate, result: ScoredList): void {
  sortSmallestFirst(operands);
  for (const operand of operands) {
    operand.iterate((buf, start, size, score) => {
      const position = result.intern(buf, start, size);
      const total = result.scores[position];
      const weighted = weighScore(aggregate, score, operand);
      result.scores[position] = Number.isNaN(total) ? weighted : combineScores(aggregate, total, weighted);
      return true;
    });
  }
}

/** Returns the size of the intersection, at most `limit`. Without `result` it only counts. */
export function intersect(operands: Operand[], aggregate: Aggregate, result?: ScoredList, limit = Infinity): number {
  sortSmallestFirst(operands);
  let count = 0;
  operands[0].iterate((buf, start, size, score) => {
    let total = weighScore(aggregate, score, operands[0]);
    for (let i = 1; i < operands.length; i++) {
      const operandScore = operands[i].getScore(buf, start, size);
      if (Number.isNaN(operandScore)) return true;
      total = combineScores(
        aggregate,
        total,
        weighScore(aggregate, operandScore, operands[i], operands[i].keepsNanProducts),
      );
    }
    result?.add(buf, start, size, total);
    return ++count < limit;
  });
  return count;
}

/**
 * Either looks up each member of the first operand in the others, or removes their members from it, whichever is
 * cheaper.
 */
export function computeDifference(operands: Operand[], result: ScoredList): void {
  const [first] = operands;
  const others = operands.slice(1);
  const removesOthers = first.size * others.length > 2 * operands.reduce((sum, { size }) => sum + size, 0);
  first.iterate((buf, start, size, score) => {
    if (removesOthers) {
      const position = result.intern(buf, start, size);
      result.scores[position] = score;
      return true;
    }
    for (const other of others) if (!Number.isNaN(other.getScore(buf, start, size))) return true;
    result.add(buf, start, size, score);
    return true;
  });
  if (!removesOthers) return;
  for (const other of others) {
    other.iterate((buf, start, size) => {
      const position = result.findPosition(buf, start, size);
      if (position >= 0) result.scores[position] = Number.NaN;
      return true;
    });
  }
}
