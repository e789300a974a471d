/** Index ranges as in LRANGE and ZRANGE: both ends are inclusive, and -1 is the last element. */

/** Returns the first index of a range in a collection of `length` elements. Meaningless if the range is empty. */
export function getRangeStart(start: number, length: number): number {
  return start < 0 ? Math.max(start + length, 0) : Math.min(start, length);
}

/** Returns the number of elements of a range in a collection of `length` elements. */
export function getRangeLength(start: number, stop: number, length: number): number {
  const last = stop < 0 ? stop + length : Math.min(stop, length - 1);
  return Math.max(last - getRangeStart(start, length) + 1, 0);
}
