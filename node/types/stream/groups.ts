/**
 * The consumer groups of a stream, their consumers, and their pending entries.
 *
 *   group:     | name | last delivered id | entries read i64 | tree of pending entries | table of consumers |
 *   consumer:  | name | seen at f64 | active at f64 | tree of the ids pending for it |
 *   pending:   | id | its consumer's key, 8 bytes | delivered at f64 | deliveries i64 |
 *
 * Each class is a handle whose accessors expose the slot at its cursor.
 */
import assert from 'node:assert';
import { copyBytes, EMPTY_BUF, equalBytes } from '../../protocol/bytes.ts';
import { type Int64, loadInt64, storeInt64 } from '../../protocol/numbers.ts';
import { Id, StreamId } from './id.ts';
import { IdTree } from './id-tree.ts';
import { NameTable } from './name-table.ts';

const enum Group {
  LastIdOffset = 24,
  EntriesReadOffset = 40,
  PendingOffset = 48,
  ConsumersOffset = 56,
  Bytes = 64,
}

const enum Consumer {
  SeenTimeOffset = 24,
  ActiveTimeOffset = 32,
  PendingOffset = 40,
  Bytes = 48,
}

const enum Pending {
  OwnerOffset = 16,
  OwnerBytes = 8,
  DeliveryTimeOffset = 24,
  DeliveryCountOffset = 32,
  Bytes = 40,
}

/** A group's `entriesRead` while it cannot be determined. */
export const UNKNOWN_COUNT = -1;
/** A consumer's `activeAtMs` until its first delivery. */
export const NEVER_ACTIVE = -1;

const id = new StreamId();

export class Consumers {
  readonly names = new NameTable(Consumer.Bytes);
  readonly tree = this.names.tree;
  private readonly ids = new IdTree(Id.Bytes);

  get seenAtMs(): number {
    return this.tree.buf.view.getFloat64(this.tree.offset + Consumer.SeenTimeOffset, true);
  }

  set seenAtMs(timeMs: number) {
    this.tree.buf.view.setFloat64(this.tree.offset + Consumer.SeenTimeOffset, timeMs, true);
  }

  get activeAtMs(): number {
    return this.tree.buf.view.getFloat64(this.tree.offset + Consumer.ActiveTimeOffset, true);
  }

  set activeAtMs(timeMs: number) {
    this.tree.buf.view.setFloat64(this.tree.offset + Consumer.ActiveTimeOffset, timeMs, true);
  }

  get pendingIds(): IdTree {
    return this.ids.open(this.tree.buf, this.tree.offset + Consumer.PendingOffset);
  }

  /**
   * Moves the cursor to the consumer with the empty name, creating it if needed. It owns the entries that XNACK has
   * released: Redis lists those under an empty name too, and the RDB type that we write has no entry without an owner.
   */
  openUnnamed(): void {
    this.names.add(EMPTY_BUF, 0, 0);
  }
}

/** The pending entries of one group. */
export class PendingEntries {
  readonly tree = new IdTree(Pending.Bytes);
  /**
   * A separate handle on the group's consumers, so that finding an owner does not move the cursor of the calling
   * consumer.
   */
  readonly owners = new Consumers();

  get deliveredAtMs(): number {
    return this.tree.buf.view.getFloat64(this.tree.offset + Pending.DeliveryTimeOffset, true);
  }

  get deliveryCount(): Int64 {
    return loadInt64(this.tree.buf, this.tree.offset + Pending.DeliveryCountOffset);
  }

  /** A newly inserted entry has no consumer until `assignTo`. */
  get hasOwner(): boolean {
    return !this.ownerKey.isMin;
  }

  get owner(): Consumers {
    const isFound = this.owners.tree.find(this.ownerKey);
    assert(isFound, 'a pending entry has no consumer');
    return this.owners;
  }

  setDelivery(deliveredAtMs: number, deliveryCount: Int64): void {
    const { buf, offset } = this.tree;
    buf.view.setFloat64(offset + Pending.DeliveryTimeOffset, deliveredAtMs, true);
    storeInt64(deliveryCount, buf, offset + Pending.DeliveryCountOffset);
  }

  assignTo(consumer: Consumers): void {
    const { buf, offset } = this.tree;
    if (equalBytes(consumer.tree.buf, consumer.tree.offset, buf, offset + Pending.OwnerOffset, Pending.OwnerBytes))
      return;
    this.removeFromOwner();
    copyBytes(consumer.tree.buf, consumer.tree.offset, buf, offset + Pending.OwnerOffset, Pending.OwnerBytes);
    consumer.pendingIds.insert(id.load(buf, offset));
  }

  remove(): void {
    this.removeFromOwner();
    this.tree.remove();
  }

  private get ownerKey(): StreamId {
    const { view } = this.tree.buf;
    const offset = this.tree.offset + Pending.OwnerOffset;
    return id.setHalves(view.getUint32(offset), view.getUint32(offset + 4), 0, 0);
  }

  private removeFromOwner(): void {
    if (!this.hasOwner) return;
    const ids = this.owner.pendingIds;
    if (ids.find(id.load(this.tree.buf, this.tree.offset))) ids.remove();
  }
}

export class Groups {
  readonly names = new NameTable(Group.Bytes);
  readonly tree = this.names.tree;
  private readonly lastIdCopy = new StreamId();
  private readonly pendingHandle = new PendingEntries();
  private readonly consumersHandle = new Consumers();

  /** A copy, valid until the next read of this property. */
  get lastId(): StreamId {
    return this.lastIdCopy.load(this.tree.buf, this.tree.offset + Group.LastIdOffset);
  }

  set lastId(lastId: StreamId) {
    lastId.store(this.tree.buf, this.tree.offset + Group.LastIdOffset);
  }

  get entriesRead(): Int64 {
    return loadInt64(this.tree.buf, this.tree.offset + Group.EntriesReadOffset);
  }

  set entriesRead(count: Int64) {
    storeInt64(count, this.tree.buf, this.tree.offset + Group.EntriesReadOffset);
  }

  get pending(): PendingEntries {
    const { buf, offset } = this.tree;
    this.pendingHandle.tree.open(buf, offset + Group.PendingOffset);
    this.pendingHandle.owners.tree.open(buf, offset + Group.ConsumersOffset);
    return this.pendingHandle;
  }

  get consumers(): Consumers {
    this.consumersHandle.tree.open(this.tree.buf, this.tree.offset + Group.ConsumersOffset);
    return this.consumersHandle;
  }

  /** Removes the consumer at the cursor of `consumers`, with its pending entries. */
  removeConsumer(): void {
    const { pendingIds, names } = this.consumersHandle;
    const { tree } = this.pending;
    while (pendingIds.first()) {
      if (tree.find(id.load(pendingIds.buf, pendingIds.offset))) tree.remove();
      pendingIds.remove();
    }
    names.remove();
  }

  /** Returns true if any group has not yet read or acknowledged `entryId`. Moves the cursor. */
  isReferenced(entryId: StreamId): boolean {
    for (let hasGroup = this.tree.first(); hasGroup; hasGroup = this.tree.next()) {
      if (this.lastId.compare(entryId) < 0 || this.pending.tree.find(entryId)) return true;
    }
    return false;
  }

  /** Removes `entryId` from the pending entries of every group, and returns whether any had it. Moves the cursor. */
  removeReferences(entryId: StreamId): boolean {
    let wasPending = false;
    for (let hasGroup = this.tree.first(); hasGroup; hasGroup = this.tree.next()) {
      wasPending = this.acknowledge(entryId) || wasPending;
    }
    return wasPending;
  }

  /** Removes `entryId` from the pending entries of the group under the cursor, and returns whether it was pending. */
  acknowledge(entryId: StreamId): boolean {
    const { pending } = this;
    if (!pending.tree.find(entryId)) return false;
    pending.remove();
    return true;
  }

  /** Moves the group and everything that it owns to a stream that has no groups. */
  moveTo({ tree }: Groups): void {
    assert(tree.size === 0, 'the target stream already has groups');
    tree.insert(id.load(this.tree.buf, this.tree.offset));
    copyBytes(this.tree.buf, this.tree.offset, tree.buf, tree.offset, Group.Bytes);
    this.tree.remove();
  }
}
