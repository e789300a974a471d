/**
 * A block: a run of stream entries in one allocation, as listpack elements.
 *
 *   block:  | n | field 1 ... field n | 0 | entry | entry ...
 *   entry:  | flags | ms delta | seq delta | value 1 ... value n | elements so far |    with the block's fields
 *           | flags | ms delta | seq delta | m | field, value ... | elements so far |   with others
 *
 * The deltas are from the block's base id, its key in the tree of blocks. An RDB
 * file holds the same elements after two more, the counts of live and of deleted
 * entries. Here those are in the tree's slot, so an entry never moves within its
 * block: deleting it sets a flag.
 */
import {
  type Address,
  allocate,
  free,
  getAllocationSize,
  getBuffer,
  getOffset,
  reallocate,
} from '../../memory/heap.ts';
import type { Args } from '../../protocol/args.ts';
import { type Buf, copyBytes } from '../../protocol/bytes.ts';
import type { Int64 } from '../../protocol/numbers.ts';
import { ElementWriter, getNextOffset, LISTPACK_FRAME_BYTES, readIntegerElement } from '../../structures/listpack.ts';
import { StreamId } from './id.ts';
import type { IdTree } from './id-tree.ts';

/** The 32-bit fields of a block's slot. */
export const enum Block {
  Address = 16,
  SizeBytes = 20,
  LiveCount = 24,
  DeletedCount = 28,
  /** The offset before which all entries are deleted. */
  Head = 32,
  /** The offset of the entry that was last searched for. Readers usually continue from there. */
  LastSeekOffset = 36,
  SlotBytes = 40,
}

export const enum EntryFlag {
  Deleted = 1,
  SameFields = 2,
  /** The flags are an element of this size, with their value in its first byte. */
  ElementBytes = 2,
}

/** `stream-node-max-bytes` and `stream-node-max-entries` of one node; 0 is no limit. */
export interface BlockLimits {
  readonly maxBytes: number;
  readonly maxEntries: number;
}

export const MAX_BLOCK_BYTES = 2 ** 30;
const MAX_ELEMENT_OVERHEAD_BYTES = 10;
/** An upper bound for the integers around an entry and around the fields of a new block. */
const MAX_FRAME_BYTES = 40;
const MAX_RESERVED_BYTES = 4096;

const element = new ElementWriter();
const baseId = new StreamId();

/** Returns a field of the block at the cursor of `blocks`. */
export function getBlockField(blocks: IdTree, field: Block): number {
  return blocks.buf.view.getInt32(blocks.offset + field, true);
}

export function setBlockField(blocks: IdTree, field: Block, value: number): void {
  blocks.buf.view.setInt32(blocks.offset + field, value, true);
}

export function getBlockAddress(blocks: IdTree): Address {
  return getBlockField(blocks, Block.Address) as Address;
}

export function removeBlock(blocks: IdTree): void {
  free(getBlockAddress(blocks));
  blocks.remove();
}

/** A block as stored in RDB: `size` bytes of elements from `start` in `buf`, without the two counts. */
export interface BlockImage {
  readonly baseId: StreamId;
  readonly liveCount: number;
  readonly deletedCount: number;
  readonly buf: Buf;
  readonly start: number;
  readonly size: number;
}

/** Returns the block at the cursor of `blocks`. The result is valid until the next allocation or free. */
export function getBlockImage(blocks: IdTree): BlockImage {
  const address = getBlockAddress(blocks);
  return {
    baseId: new StreamId().load(blocks.buf, blocks.offset),
    liveCount: getBlockField(blocks, Block.LiveCount),
    deletedCount: getBlockField(blocks, Block.DeletedCount),
    buf: getBuffer(address),
    start: getOffset(address),
    size: getBlockField(blocks, Block.SizeBytes),
  };
}

/** Adds a copy of a block. Returns false if its base id exists. Untrusted bytes must have been validated. */
export function insertBlock(
  blocks: IdTree,
  { baseId, liveCount, deletedCount, buf, start, size }: BlockImage,
): boolean {
  if (!blocks.insert(baseId)) return false;
  const address = allocate(size);
  copyBytes(buf, start, getBuffer(address), getOffset(address), size);
  let offset = start;
  for (let remainingCount = Number(readIntegerElement(buf, start)) + 2; remainingCount > 0; remainingCount--)
    offset = getNextOffset(buf, offset);
  setBlockField(blocks, Block.Address, address);
  setBlockField(blocks, Block.SizeBytes, size);
  setBlockField(blocks, Block.LiveCount, liveCount);
  setBlockField(blocks, Block.DeletedCount, deletedCount);
  setBlockField(blocks, Block.Head, offset - start);
  return true;
}

/** Returns the total size of an entry's fields and values, which are the arguments from `first` on. */
export function sumArgBytes(args: Args, first: number): number {
  let sizeBytes = 0;
  for (let index = first; index < args.count; index++) sizeBytes += args.getSize(index);
  return sizeBytes;
}

/** Adds an entry whose id is greater than all others. */
export function appendEntry(blocks: IdTree, limits: BlockLimits, id: StreamId, args: Args, first: number): void {
  const textBytes = sumArgBytes(args, first);
  const neededBytes = textBytes + (args.count - first) * MAX_ELEMENT_OVERHEAD_BYTES + MAX_FRAME_BYTES;
  if (!blocks.last()) startBlock(blocks, id, args, first, neededBytes);
  else if (isFull(blocks, limits, textBytes))
    startBlock(blocks, id, args, first, neededBytes + shrinkFullBlock(blocks));
  else ensureCapacity(blocks, neededBytes);

  const address = getBlockAddress(blocks);
  const buf = getBuffer(address);
  const start = getOffset(address);
  const fieldCount = (args.count - first) >> 1;
  const hasSameFields = hasSameFieldNames(buf, start, args, first);
  baseId.load(blocks.buf, blocks.offset);
  let offset = writeInteger(
    hasSameFields ? EntryFlag.SameFields : 0,
    buf,
    start + getBlockField(blocks, Block.SizeBytes),
  );
  offset = writeInteger(id.getMsDelta(baseId), buf, offset);
  offset = writeInteger(id.getSeqDelta(baseId), buf, offset);
  if (hasSameFields) offset = writeArgs(args, first + 1, 2, buf, offset);
  else offset = writeArgs(args, first, 1, buf, writeInteger(fieldCount, buf, offset));
  offset = writeInteger(hasSameFields ? fieldCount + 3 : 2 * fieldCount + 4, buf, offset);
  setBlockField(blocks, Block.SizeBytes, offset - start);
  setBlockField(blocks, Block.LiveCount, getBlockField(blocks, Block.LiveCount) + 1);
}

/** Blocks end at the same entries as in Valkey, because approximate trimming exposes the boundaries. */
function isFull(blocks: IdTree, limits: BlockLimits, textBytes: number): boolean {
  const { maxBytes, maxEntries } = limits;
  const liveCount = getBlockField(blocks, Block.LiveCount);
  const deletedCount = getBlockField(blocks, Block.DeletedCount);
  if (maxEntries > 0 && liveCount + deletedCount >= maxEntries) return true;
  const countsBytes = getIntegerBytes(liveCount) + getIntegerBytes(deletedCount);
  const sizeBytes = LISTPACK_FRAME_BYTES + countsBytes + getBlockField(blocks, Block.SizeBytes);
  return sizeBytes + textBytes >= Math.min(maxBytes || MAX_BLOCK_BYTES, MAX_BLOCK_BYTES);
}

/** Shrinks a full block to its size, and returns an estimate of the capacity that the next block needs. */
function shrinkFullBlock(blocks: IdTree): number {
  const address = getBlockAddress(blocks);
  const sizeBytes = getBlockField(blocks, Block.SizeBytes);
  if (getAllocationSize(address) - sizeBytes > sizeBytes >> 5) {
    setBlockField(blocks, Block.Address, reallocate(address, sizeBytes, sizeBytes));
  }
  return Math.min(sizeBytes, MAX_RESERVED_BYTES);
}

function ensureCapacity(blocks: IdTree, neededBytes: number): void {
  const address = getBlockAddress(blocks);
  const sizeBytes = getBlockField(blocks, Block.SizeBytes);
  if (sizeBytes + neededBytes <= getAllocationSize(address)) return;
  setBlockField(blocks, Block.Address, reallocate(address, sizeBytes + (sizeBytes >> 1) + neededBytes, sizeBytes));
}

function startBlock(blocks: IdTree, id: StreamId, args: Args, first: number, neededBytes: number): void {
  const address = allocate(neededBytes);
  const buf = getBuffer(address);
  const start = getOffset(address);
  const fieldsOffset = writeInteger((args.count - first) >> 1, buf, start);
  const sizeBytes = writeInteger(0, buf, writeArgs(args, first, 2, buf, fieldsOffset)) - start;
  blocks.insert(id);
  setBlockField(blocks, Block.Address, address);
  setBlockField(blocks, Block.SizeBytes, sizeBytes);
  setBlockField(blocks, Block.Head, sizeBytes);
}

/** Returns true if the block at `start` has the same field names as the arguments from `first` on. */
function hasSameFieldNames(buf: Buf, start: number, args: Args, first: number): boolean {
  if (readIntegerElement(buf, start) !== (args.count - first) >> 1) return false;
  for (let index = first, offset = start; index < args.count; index += 2) {
    offset = getNextOffset(buf, offset);
    if (!element.setText(args.buf, args.getStart(index), args.getSize(index)).matches(buf, offset)) return false;
  }
  return true;
}

function writeArgs(args: Args, first: number, step: number, to: Buf, targetOffset: number): number {
  let offset = targetOffset;
  for (let index = first; index < args.count; index += step) {
    offset = element.setText(args.buf, args.getStart(index), args.getSize(index)).write(to, offset);
  }
  return offset;
}

function getIntegerBytes(value: number): number {
  return value < 128 ? 2 : element.setInteger(value).sizeBytes;
}

function writeInteger(value: Int64, to: Buf, offset: number): number {
  if (typeof value !== 'number' || value < 0 || value > 127) return element.setInteger(value).write(to, offset);
  // Every entry has four or five integers, and nearly all are one byte plus the backlen.
  to.view.setUint16(offset, value | 0x100, true);
  return offset + 2;
}
