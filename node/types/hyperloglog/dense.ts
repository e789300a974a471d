/**
 * The dense encoding: six bits for each register, low bits first, so that three bytes hold four.
 *
 * Each such group is read with the byte before it, so that the last one needs no byte past the value.
 */
import { Hll } from './registers.ts';

export const REGISTERS_BYTES = (Hll.Registers * 6) / 8;
export const DENSE_BYTES = Hll.HeaderBytes + REGISTERS_BYTES;

function getWordOffset(registersOffset: number, index: number): number {
  return registersOffset - 1 + (index >> 2) * 3;
}

function getShift(index: number): number {
  return 8 + (index & 3) * 6;
}

export function getDenseRank(view: DataView, registersOffset: number, index: number): number {
  return (view.getInt32(getWordOffset(registersOffset, index), true) >>> getShift(index)) & 63;
}

/** Sets a register to `rank` if it is lower. Returns true if it changed. */
export function updateDenseRegister(view: DataView, registersOffset: number, index: number, rank: number): boolean {
  const oldRank = getDenseRank(view, registersOffset, index);
  if (oldRank >= rank) return false;
  const offset = getWordOffset(registersOffset, index);
  view.setInt32(offset, view.getInt32(offset, true) ^ ((oldRank ^ rank) << getShift(index)), true);
  return true;
}
