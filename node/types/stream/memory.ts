/** Frees, compacts, copies and measures a stream. A slot here is an entry of an IdTree, not a hash slot. */
import { getAllocationSize, relocate } from '../../memory/heap.ts';
import { copyBytes } from '../../protocol/bytes.ts';
import type { MemoryMethods, Value } from '../../structures/value.ts';
import { Block, getBlockAddress, getBlockImage, removeBlock, setBlockField } from './block.ts';
import type { Groups } from './groups.ts';
import { Id, StreamId } from './id.ts';
import type { IdTree } from './id-tree.ts';
import { Stream } from './stream.ts';

const SLOTS_PER_STEP = 500;
/** The first step runs inside the deleting command. Valkey has the same limit for a synchronous free. */
const FREED_SLOTS_PER_STEP = 64;
const SAMPLED_SLOTS = 16;

const source = new Stream();
const target = new Stream();
const key = new StreamId();

/** Frees up to FREED_SLOTS_PER_STEP slots. Returns true if any may remain. */
function releaseBatch({ blocks, groups }: Stream): boolean {
  for (let step = 0; step < FREED_SLOTS_PER_STEP; step++) {
    if (blocks.last()) removeBlock(blocks);
    else if (groups.tree.last()) releaseGroupSlot(groups);
    else return false;
  }
  return true;
}

function releaseGroupSlot({ pending, consumers, names }: Groups): void {
  if (pending.tree.last()) pending.tree.remove();
  else if (!consumers.tree.last()) names.remove();
  else if (consumers.pendingIds.last()) consumers.pendingIds.remove();
  else consumers.names.remove();
}

function* release(value: Value): Generator<void> {
  while (releaseBatch(source.open(value))) yield;
}

/** Looks up a tree of `source` again, since anything may have changed. Returns undefined if it no longer exists. */
type TreeFinder = () => IdTree | undefined;

/** Relocates the nodes of a tree. Yields with the cursor at each slot, and continues from that slot's key. */
function* relocateTree(findTree: TreeFinder): Generator<StreamId> {
  const id = new StreamId();
  for (let tree = findTree(); tree?.seek(id); tree = id.increment() ? findTree() : undefined) {
    tree.relocatePath();
    yield id.load(tree.buf, tree.offset);
  }
}

function* relocateGroup(findGroup: () => Groups | undefined): Generator<unknown> {
  yield* relocateTree(() => findGroup()?.pending.tree);
  for (const consumerKey of relocateTree(() => findGroup()?.consumers.tree)) {
    source.groups.consumers.names.relocateName();
    yield;
    yield* relocateTree(() => {
      const consumers = findGroup()?.consumers;
      return consumers?.tree.find(consumerKey) ? consumers.pendingIds : undefined;
    });
  }
}

function* relocateStream(): Generator<unknown> {
  for (const _ of relocateTree(() => source.blocks)) {
    setBlockField(source.blocks, Block.Address, relocate(getBlockAddress(source.blocks)));
    yield;
  }
  for (const groupKey of relocateTree(() => source.groups.tree)) {
    source.groups.names.relocateName();
    yield;
    yield* relocateGroup(() => (source.groups.tree.find(groupKey) ? source.groups : undefined));
  }
}

/**
 * A position is up to three keys, which do not fit in a cursor. Values are compacted one at a time, so one generator is
 * kept here. It holds no addresses, so it is safe to resume on any stream.
 */
let compaction = relocateStream();

function compact(value: Value, cursor: number): number {
  if (cursor === 0) compaction = relocateStream();
  source.open(value);
  for (let step = 0; step < SLOTS_PER_STEP; step++) if (compaction.next().done) return 0;
  return 1;
}

/** Copies a tree whose slots own no allocation. */
function copyTree(from: IdTree, to: IdTree): void {
  for (let hasSlot = from.first(); hasSlot; hasSlot = from.next()) {
    to.insert(key.load(from.buf, from.offset));
    copyBytes(from.buf, from.offset, to.buf, to.offset, from.slotBytes);
  }
}

function copyGroup(from: Groups, to: Groups): void {
  to.names.addCopy(from.names);
  to.lastId = from.lastId;
  to.entriesRead = from.entriesRead;
  copyTree(from.pending.tree, to.pending.tree);
  const { consumers } = from;
  for (let hasSlot = consumers.tree.first(); hasSlot; hasSlot = consumers.tree.next()) {
    to.consumers.names.addCopy(consumers.names);
    to.consumers.seenAtMs = consumers.seenAtMs;
    to.consumers.activeAtMs = consumers.activeAtMs;
    copyTree(consumers.pendingIds, to.consumers.pendingIds);
  }
}

function copy(from: Value, to: Value): void {
  const { blocks, groups } = source.open(from);
  target.create(to);
  target.lastId = source.lastId;
  target.maxDeletedId = source.maxDeletedId;
  target.entriesAdded = source.entriesAdded;
  for (let hasSlot = blocks.first(); hasSlot; hasSlot = blocks.next()) target.addBlock(getBlockImage(blocks));
  for (let hasSlot = groups.tree.first(); hasSlot; hasSlot = groups.tree.next()) copyGroup(groups, target.groups);
}

/** Estimates the size of a tree's slots and of what they own, from the first few slots. */
function estimateTreeBytes(tree: IdTree, getOwnedBytes: () => number): number {
  let count = 0;
  let sampledBytes = 0;
  for (let hasSlot = tree.first(); hasSlot; hasSlot = ++count < SAMPLED_SLOTS && tree.next())
    sampledBytes += getOwnedBytes();
  return count === 0 ? 0 : Math.round(tree.size * (tree.slotBytes + sampledBytes / count));
}

function estimateGroupBytes({ names, pending, consumers }: Groups): number {
  const consumersBytes = estimateTreeBytes(consumers.tree, () => consumers.names.nameSize);
  return names.nameSize + consumersBytes + pending.tree.size * (pending.tree.slotBytes + Id.Bytes);
}

function getSizeBytes(value: Value): number {
  const { blocks, groups } = source.open(value);
  return (
    estimateTreeBytes(blocks, () => getAllocationSize(getBlockAddress(blocks))) +
    estimateTreeBytes(groups.tree, () => estimateGroupBytes(groups))
  );
}

export const streamMemory: MemoryMethods = { release, compact, copy, getSizeBytes };
