/**
 * A stable merge sort of indexes by numeric keys. `Array.prototype.sort` calls its comparator from native code, which
 * takes four times as long.
 */
import { reportProgress } from '../protocol/progress.ts';

/** Compares two indexes whose keys are equal. */
export type TieBreaker = (a: number, b: number) => number;

const MAX_INSERTION_SORTED = 12;
const sharedKeys = new Float64Array(4096);

/** Returns an uninitialized array for the `count` keys of one sort. The next call may return the same array. */
export function getSortKeyArray(count: number): Float64Array {
  return count <= sharedKeys.length ? sharedKeys : new Float64Array(count);
}

export function createIndexRange(count: number): number[] {
  const indexes = new Array<number>(count);
  for (let i = 0; i < count; i++) indexes[i] = i;
  return indexes;
}

/** Sorts `indexes` by `keys[index]`. No key may be NaN. */
export function sortByKeys(indexes: number[], keys: Float64Array, breakTie?: TieBreaker): void {
  const scratch = indexes.length <= MAX_INSERTION_SORTED ? indexes : indexes.slice(0, indexes.length >> 1);
  sortRange(indexes, 0, indexes.length, keys, breakTie, scratch);
}

function isGreater(a: number, b: number, keys: Float64Array, breakTie: TieBreaker | undefined): boolean {
  return keys[a] > keys[b] || (keys[a] === keys[b] && breakTie !== undefined && breakTie(a, b) > 0);
}

/** `scratch` must have capacity for half of the range. */
function sortRange(
  indexes: number[],
  start: number,
  end: number,
  keys: Float64Array,
  breakTie: TieBreaker | undefined,
  scratch: number[],
): void {
  if (end - start <= MAX_INSERTION_SORTED) {
    reportProgress(end - start);
    for (let next = start + 1; next < end; next++) {
      const item = indexes[next];
      let index = next;
      for (; index > start && isGreater(indexes[index - 1], item, keys, breakTie); index--)
        indexes[index] = indexes[index - 1];
      indexes[index] = item;
    }
    return;
  }
  const leftCount = (end - start) >> 1;
  const middle = start + leftCount;
  sortRange(indexes, start, middle, keys, breakTie, scratch);
  sortRange(indexes, middle, end, keys, breakTie, scratch);
  if (!isGreater(indexes[middle - 1], indexes[middle], keys, breakTie)) return;
  for (let i = 0; i < leftCount; i++) scratch[i] = indexes[start + i];
  for (let left = 0, right = middle, targetIndex = start; left < leftCount; targetIndex++) {
    reportProgress();
    indexes[targetIndex] =
      right < end && isGreater(scratch[left], indexes[right], keys, breakTie) ? indexes[right++] : scratch[left++];
  }
}
