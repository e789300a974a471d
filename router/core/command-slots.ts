/** Computes the slot that a command is routed by. */
import type { Args } from '../../node/protocol/args.ts';
import { findKeyIndexes } from '../../node/protocol/key-specs.ts';
import type { CommandInfo } from './catalog.ts';

export const NO_KEYS = -1;
export const MANY_SLOTS = -2;

/** Returns the slot of a command's keys, NO_KEYS or MANY_SLOTS. */
export function getCommandSlot({ keys }: CommandInfo, args: Args): number {
  if (keys.movable) return getKeysSlot(findKeyIndexes(keys, args), args);
  if (keys.first === 0 || keys.first >= args.count) return NO_KEYS;
  const slot = args.getSlot(keys.first);
  const last = keys.last < 0 ? args.count + keys.last : Math.min(keys.last, args.count - 1);
  for (let index = keys.first + keys.step; index <= last; index += keys.step) {
    if (args.getSlot(index) !== slot) return MANY_SLOTS;
  }
  return slot;
}

function getKeysSlot(indexes: number[], args: Args): number {
  return indexes.reduce((slot, index) => joinSlots(slot, args.getSlot(index)), NO_KEYS);
}

/** Returns the slot of the union of two key sets, given the slot of each. */
export function joinSlots(a: number, b: number): number {
  if (a === NO_KEYS || a === b) return b;
  return b === NO_KEYS ? a : MANY_SLOTS;
}
