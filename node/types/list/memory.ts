/** The memory methods of a list that is stored in blocks. */
import { free, getAllocationSize, getBuffer, getOffset, relocate } from '../../memory/heap.ts';
import { copyBytes } from '../../protocol/bytes.ts';
import type { MemoryMethods } from '../../structures/value.ts';
import { allocateCopy } from './blocks.ts';
import { getBlockAddress, getBlockCount, getField, getSlot, Slot, setField } from './directory.ts';
import { ListEncoding } from './layout.ts';

const BLOCKS_FREED_PER_STEP = 256;
/** Smaller than BLOCKS_FREED_PER_STEP, since each block may be copied. */
const BLOCKS_MOVED_PER_STEP = 64;
const BLOCKS_SAMPLED = 1024;

export const blocksMemory: MemoryMethods = {
  *release(list) {
    for (let block = 0; block < getBlockCount(list); block++) {
      if (block > 0 && block % BLOCKS_FREED_PER_STEP === 0) yield;
      free(getBlockAddress(list, getSlot(list, block)));
    }
  },

  compact(list, cursor) {
    const end = Math.min(cursor + BLOCKS_MOVED_PER_STEP, getBlockCount(list));
    for (let block = cursor; block < end; block++) {
      const slot = getSlot(list, block);
      setField(list, slot, Slot.Address, relocate(getBlockAddress(list, slot)));
    }
    return end === getBlockCount(list) ? 0 : end;
  },

  copy(from, to) {
    to.convertEncoding(ListEncoding.Blocks, from.size);
    copyBytes(from.buf, from.start, to.buf, to.start, from.size);
    for (let block = 0; block < getBlockCount(to); block++) {
      const slot = getSlot(to, block);
      const original = getBlockAddress(to, slot);
      const copy = allocateCopy(getBuffer(original), getOffset(original), getField(to, slot, Slot.End));
      setField(to, slot, Slot.Address, copy);
    }
  },

  getSizeBytes(list) {
    const count = getBlockCount(list);
    const sampleCount = Math.min(count, BLOCKS_SAMPLED);
    let sampledBytes = 0;
    for (let i = 0; i < sampleCount; i++) {
      sampledBytes += getAllocationSize(getBlockAddress(list, getSlot(list, Math.floor((i * count) / sampleCount))));
    }
    return Math.round((sampledBytes * count) / sampleCount);
  },
};
