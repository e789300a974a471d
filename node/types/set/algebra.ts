/** Intersection, union and difference of sets. */
import { copyBytes } from '../../protocol/bytes.ts';
import { MemberName } from '../../structures/member-table.ts';
import type { Value } from '../../structures/value.ts';
import {
  addToSet,
  forEachMember,
  getMemberBytes,
  getSetSize,
  isSetMember,
  removeFromSet,
  type SetLimits,
  scanSet,
} from './set.ts';

/** Undefined stands for a missing key, which is an empty set. */
export type Operand = Value | undefined;

const MEMBERS_PER_STEP = 32;
const name = new MemberName();

/** Calls `onMember` for each member of the intersection, at most `limit` times, and returns the number of calls. */
export function intersect(
  operands: Operand[],
  onMember?: (name: MemberName) => void,
  limit = Number.POSITIVE_INFINITY,
): number {
  if (operands.includes(undefined)) return 0;
  const sets = operands as Value[];
  const smallest = sets.reduce((smallestSoFar, set) =>
    getSetSize(set) < getSetSize(smallestSoFar) ? set : smallestSoFar,
  );
  let count = 0;
  const visit = (handle: number) => {
    if (count === limit) return;
    const { buf, start, size } = getMemberBytes(smallest, handle);
    name.setBytes(buf, start, size);
    for (let i = 0; i < sets.length; i++) if (sets[i] !== smallest && !isSetMember(sets[i], name)) return;
    count++;
    onMember?.(name);
  };
  let cursor = 0;
  do cursor = scanSet(smallest, cursor, MEMBERS_PER_STEP, visit);
  while (cursor !== 0 && count < limit);
  return count;
}

/** Fills the empty `result` with the members of all sets. */
export function computeUnion(sets: Operand[], result: Value, limits: SetLimits): void {
  for (const set of sets) {
    if (set === undefined) continue;
    if (result.size === 0 && set.encoding === 0) {
      result.resize(set.size);
      copyBytes(set.buf, set.start, result.buf, result.start, set.size);
    } else forEachMember(set, (buf, start, size) => addToSet(result, limits, name.setBytes(buf, start, size)));
  }
}

/** Fills the empty `result` with the members of the first set that no other has. */
export function computeDifference([first, ...rest]: Operand[], result: Value, limits: SetLimits): void {
  if (first === undefined) return;
  const others = rest.filter((set) => set !== undefined);
  // Either look up each member in all other sets, or copy the first set and remove the members of the others.
  const lookupCount = getSetSize(first) * others.length;
  const changeCount = others.reduce((sum, set) => sum + getSetSize(set), getSetSize(first));
  if (lookupCount <= 2 * changeCount) {
    return forEachMember(first, (buf, start, size) => {
      name.setBytes(buf, start, size);
      for (const other of others) if (isSetMember(other, name)) return;
      addToSet(result, limits, name);
    });
  }
  computeUnion([first], result, limits);
  for (const other of others)
    forEachMember(other, (buf, start, size) => removeFromSet(result, name.setBytes(buf, start, size)));
}
