/** The library `table`. */
import { StringBuilder } from '../memory.ts';
import { toText } from '../numbers.ts';
import { callFromLibrary, less } from '../operators.ts';
import type { Table } from '../table.ts';
import {
  fail,
  getFirst,
  getTypeName,
  isTask,
  isTrue,
  NONE,
  type Outcome,
  type Task,
  type Value,
  type Values,
  vm,
} from '../values.ts';
import { type Arguments, getFunctionArg, getInt32Arg, getStringArg, getTableArg, type Library } from './arguments.ts';

const MAX_SHIFT_BELOW_ONE = 1_000_000;

/**
 * A median-of-three quicksort with Hoare partitioning. It makes the same comparisons as Lua 5.1, in the same order,
 * since scripts can observe the order of equal elements.
 */
function* quicksort(table: Table, isBefore: (a: Value, b: Value) => Outcome): Task {
  const { site } = vm;
  const swap = (i: number, j: number) => {
    const value = table.get(i);
    table.set(i, table.get(j));
    table.set(j, value);
  };
  function* swapIfReversed(i: number, j: number): Generator<Outcome, boolean, Values> {
    const isReversed = isTrue(getFirst(yield isBefore(table.get(j), table.get(i))));
    if (isReversed) swap(i, j);
    return isReversed;
  }
  const ranges = [[1, table.length]];
  for (let range = ranges.pop(); range !== undefined; range = ranges.pop()) {
    const [low, high] = range;
    if (low >= high) continue;
    yield* swapIfReversed(low, high);
    if (high - low === 1) continue;
    const middle = (low + high) >>> 1;
    if (!(yield* swapIfReversed(low, middle))) yield* swapIfReversed(middle, high);
    if (high - low === 2) continue;
    const pivot = table.get(middle);
    swap(middle, high - 1);
    let leftIndex = low;
    let rightIndex = high - 1;
    for (let isScanningFromLeft = true; ;) {
      const outcome: Outcome = isScanningFromLeft
        ? isBefore(table.get(++leftIndex), pivot)
        : isBefore(pivot, table.get(--rightIndex));
      if (isTrue(getFirst(isTask(outcome) || (vm.fuel -= 8) < 0 ? yield outcome : outcome))) {
        if (leftIndex > high || rightIndex < low) fail('invalid order function for sorting', site);
        continue;
      }
      if (!isScanningFromLeft && rightIndex < leftIndex) break;
      if (!isScanningFromLeft) swap(leftIndex, rightIndex);
      isScanningFromLeft = !isScanningFromLeft;
    }
    swap(high - 1, leftIndex);
    const [leftRange, rightRange] = [
      [low, leftIndex - 1],
      [leftIndex + 1, high],
    ];
    ranges.push(...(leftIndex - low < high - leftIndex ? [rightRange, leftRange] : [leftRange, rightRange]));
  }
  return NONE;
}

function* visitEntries(args: Arguments, entries: Iterable<[Value, Value]>): Task {
  const visitor = getFunctionArg(args, 1);
  for (const entry of entries) {
    const value = getFirst(yield callFromLibrary(visitor, entry));
    if (value !== undefined) return value;
  }
  return NONE;
}

function* iterateItems(list: Table): Generator<[Value, Value]> {
  for (let index = 1, { length } = list; index <= length; index++) yield [index, list.get(index)];
}

export const table: Library = {
  getn: (...args) => getTableArg(args, 0).length,
  setn: () => fail("'setn' is obsolete"),
  maxn(...args) {
    let maxKey = 0;
    for (const [key] of getTableArg(args, 0).entries()) if (typeof key === 'number' && key > maxKey) maxKey = key;
    return maxKey;
  },
  insert(...args) {
    const list = getTableArg(args, 0);
    if (args.length !== 2 && args.length !== 3) fail("wrong number of arguments to 'insert'");
    const end = list.length + 1;
    const position = args.length === 2 ? end : getInt32Arg(args, 1);
    if (position < -MAX_SHIFT_BELOW_ONE) fail('position out of bounds');
    for (let index = end; index > position; index--, vm.fuel--) list.set(index, list.get(index - 1));
    list.set(position, args[args.length - 1]);
    return NONE;
  },
  remove(...args) {
    const list = getTableArg(args, 0);
    const { length } = list;
    const position = getInt32Arg(args, 1, length);
    if (position < 1 || position > length) return NONE;
    const removed = list.get(position);
    for (let index = position; index < length; index++, vm.fuel--) list.set(index, list.get(index + 1));
    list.set(length, undefined);
    return removed;
  },
  concat(...args) {
    const separator = args[1] === undefined ? '' : getStringArg(args, 1);
    const list = getTableArg(args, 0);
    const out = new StringBuilder();
    for (let index = getInt32Arg(args, 2, 1), last = getInt32Arg(args, 3, list.length); index <= last; index++) {
      const value = list.get(index);
      out.add(toText(value) ?? fail(`invalid value (${getTypeName(value)}) at index ${index} in table for 'concat'`));
      if (index < last) out.add(separator);
    }
    return out.finish();
  },
  *sort(...args): Task {
    const list = getTableArg(args, 0);
    const site = { ...vm.site, left: undefined, isInLibrary: true };
    const isBefore = args[1] === undefined ? (a: Value, b: Value) => less(a, b, site) : getFunctionArg(args, 1);
    return yield quicksort(list, isBefore);
  },
  *foreach(...args): Task {
    return yield visitEntries(args, getTableArg(args, 0).entries());
  },
  *foreachi(...args): Task {
    return yield visitEntries(args, iterateItems(getTableArg(args, 0)));
  },
};
