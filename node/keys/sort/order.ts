/** Copies the elements of a collection, since looking up a pattern may expire it, and puts them in SORT's order. */

import type { Call } from '../../execution/call.ts';
import type { Entry } from '../../keyspace/entry.ts';
import { type Args, ArgsBuilder } from '../../protocol/args.ts';
import { type Buf, compareBytes, EMPTY_BUF } from '../../protocol/bytes.ts';
import { ReplyError, WRONG_TYPE } from '../../protocol/errors.ts';
import { parseDouble } from '../../protocol/numbers.ts';
import { createIndexRange, getSortKeyArray, sortByKeys, type TieBreaker } from '../../structures/sorting.ts';
import { forEachElement, getListLength } from '../../types/list/cursor.ts';
import { listType } from '../../types/list/type.ts';
import { forEachMember, getSetSize } from '../../types/set/set.ts';
import { setType } from '../../types/set/type.ts';
import { SortedSetReader } from '../../types/sorted-set/reader.ts';
import { getSortedSetSize } from '../../types/sorted-set/sorted-set.ts';
import { sortedSetType } from '../../types/sorted-set/type.ts';
import type { SortOptions } from './options.ts';
import type { Pattern } from './pattern.ts';

const MAX_SORTED_COUNT = 2 ** 25;
const MAX_SORTED_BYTES = 2 ** 30;
const TOO_LARGE = new ReplyError(`ERR SORT takes at most ${MAX_SORTED_COUNT} elements, of 1 GiB in all`);
const NOT_A_SCORE = new ReplyError("ERR One or more scores can't be converted into double");

/** This many bytes of a string fit a double exactly. */
const KEY_BYTES = 6;

export interface SortedElements {
  elements: Args;
  /** The indexes in `elements` that LIMIT selects, in order. */
  order: number[];
}

/** Allocating buffers would dominate the cost of a small sort, so buffers up to this size are reused. */
const MAX_REUSED_BYTES = 64 * 1024;

/** A list of copied strings. */
class TextList {
  private builder = new ArgsBuilder();
  private sizeBytes = 0;

  /** Clears the list, to hold `count` strings. */
  begin(count: number): void {
    if (count > MAX_SORTED_COUNT) throw TOO_LARGE;
    this.builder.reset();
    this.sizeBytes = 0;
  }

  /** Returns the strings, valid until the next `begin`. Large buffers are not retained. */
  finish(): Args {
    const { args } = this.builder;
    if (args.buf.size + 16 * args.count > MAX_REUSED_BYTES) this.builder = new ArgsBuilder();
    return args;
  }

  readonly add = (buf: Buf, start: number, size: number): void => {
    this.sizeBytes += size;
    if (this.sizeBytes > MAX_SORTED_BYTES) {
      this.finish();
      throw TOO_LARGE;
    }
    this.builder.add(buf, start, size);
  };
}

const sortedSetReader = new SortedSetReader();
const elementTexts = new TextList();
const weights = new TextList();

export function orderElements(call: Call, source: Entry | undefined, options: SortOptions): SortedElements {
  const length = getLength(source);
  const offset = Math.min(Math.max(options.offset, 0), length);
  const count = options.count < 0 ? length - offset : Math.min(options.count, length - offset);
  const { sorts, isDescending } = options;
  const isSet = source?.type === setType;
  if (!sorts && !isSet) {
    const elements = copyElements(source, isDescending ? length - offset - count : offset, count);
    return { elements, order: isDescending ? createIndexRange(count).reverse() : createIndexRange(count) };
  }
  const elements = copyElements(source, 0, length);
  const order = createIndexRange(length);
  // A set's iteration order differs between servers, so it must not reach stored data or a script.
  if (sorts || options.storeIndex > 0 || !call.canSuspend) {
    const keys = getSortKeyArray(length);
    const breakTie = sorts ? computeSortKeys(call, elements, options, keys) : computeTextKeys(elements, keys);
    if (isDescending) for (let i = 0; i < length; i++) keys[i] = -keys[i];
    sortByKeys(order, keys, isDescending ? (a, b) => breakTie(b, a) : breakTie);
  }
  return { elements, order: count === length ? order : order.slice(offset, offset + count) };
}

function getLength(source: Entry | undefined): number {
  if (source === undefined) return 0;
  if (source.type === listType) return getListLength(source);
  if (source.type === setType) return getSetSize(source);
  if (source.type === sortedSetType) return getSortedSetSize(source);
  throw WRONG_TYPE;
}

/** A set is always copied in full. */
function copyElements(source: Entry | undefined, first: number, count: number): Args {
  elementTexts.begin(count);
  if (source === undefined || count === 0) return elementTexts.finish();
  if (source.type === listType) forEachElement(source, first, count, elementTexts.add);
  else if (source.type === setType) forEachMember(source, elementTexts.add);
  else {
    sortedSetReader.open(source, first, count);
    while (sortedSetReader.next()) elementTexts.add(sortedSetReader.buf, sortedSetReader.start, sortedSetReader.size);
  }
  return elementTexts.finish();
}

/** Fills `keys` with each element's sort key, and returns the comparator for equal keys. */
function computeSortKeys(call: Call, elements: Args, { by, isAlpha }: SortOptions, keys: Float64Array): TieBreaker {
  if (!isAlpha) return computeScoreKeys(call, elements, by, keys);
  if (by === undefined) return computeTextKeys(elements, keys);
  weights.begin(elements.count);
  for (let i = 0; i < elements.count; i++) {
    const weight = by.lookUp(call, elements, i);
    if (weight === undefined) weights.add(EMPTY_BUF, 0, 0);
    else weights.add(weight.buf, weight.start, weight.size);
    keys[i] = weight === undefined ? -1 : getTextKey(weight.buf, weight.start, weight.size);
  }
  return createTextComparator(weights.finish());
}

function computeTextKeys(texts: Args, keys: Float64Array): TieBreaker {
  for (let i = 0; i < texts.count; i++) keys[i] = getTextKey(texts.buf, texts.getStart(i), texts.getSize(i));
  return createTextComparator(texts);
}

/** A missing weight counts as 0, and equal scores are ordered by their elements. */
function computeScoreKeys(call: Call, elements: Args, by: Pattern | undefined, keys: Float64Array): TieBreaker {
  for (let i = 0; i < elements.count; i++) {
    if (by === undefined) keys[i] = parseDouble(elements.buf, elements.getStart(i), elements.getSize(i));
    else {
      const weight = by.lookUp(call, elements, i);
      keys[i] = weight === undefined ? 0 : parseDouble(weight.buf, weight.start, weight.size);
    }
    if (Number.isNaN(keys[i])) throw NOT_A_SCORE;
  }
  return createTextComparator(elements);
}

/** Returns the first bytes of a string as a number that preserves their order. */
function getTextKey({ bytes }: Buf, start: number, size: number): number {
  let key = 0;
  for (let i = 0; i < KEY_BYTES; i++) key = key * 256 + (i < size ? bytes[start + i] : 0);
  return key;
}

function createTextComparator(texts: Args): TieBreaker {
  return (a, b) =>
    compareBytes(texts.buf, texts.getStart(a), texts.getSize(a), texts.buf, texts.getStart(b), texts.getSize(b));
}
