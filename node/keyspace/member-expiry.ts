/** Active expiry of the members of a collection, for the encodings that have MemberExpiry hooks. */
import { ExpiryHeap } from '../memory/expiry-heap.ts';
import { type MemberExpiry, NOT_IN_HEAP } from './data-type.ts';
import type { Database } from './database.ts';
import { Entry } from './entry.ts';
import type { Keyspace } from './keyspace.ts';

const movedEntry = new Entry();

function getHooks(entry: Entry): MemberExpiry {
  return entry.memberExpiry as MemberExpiry;
}

/** The keys of one database that have expiring members, ordered by the earliest expiry time of any member. */
export class MemberExpiryIndex {
  /** A time in this heap may be earlier than the real one: postponing an expiry costs nothing until the old time. */
  readonly heap = new ExpiryHeap((record, index) => getHooks(movedEntry.open(record)).setHeapIndex(movedEntry, index));

  add(entry: Entry): void {
    this.heap.add(entry.record, getHooks(entry).getEarliestMs(entry));
  }

  remove(entry: Entry): void {
    const index = getHooks(entry).getHeapIndex(entry);
    if (index !== NOT_IN_HEAP) this.heap.remove(index);
  }

  onRecordMoved(entry: Entry): void {
    const index = getHooks(entry).getHeapIndex(entry);
    if (index !== NOT_IN_HEAP) this.heap.updateAddress(index, entry.record);
  }

  /** Called after each write to `entry`. If no member has an expiry time any more, this converts its encoding. */
  update(entry: Entry): void {
    const hooks = getHooks(entry);
    const earliestMs = hooks.getEarliestMs(entry);
    const index = hooks.getHeapIndex(entry);
    if (earliestMs === Number.POSITIVE_INFINITY) {
      this.remove(entry);
      hooks.convertToPersistent(entry);
    } else if (index === NOT_IN_HEAP) this.add(entry);
    else if (earliestMs < this.heap.getExpiryMs(index)) this.heap.reschedule(index, earliestMs);
  }
}

/**
 * Removes up to `limit` expired members of the first key in the index, whose time must have passed and which must be
 * writable. Returns the work done, counted in members and at least 1.
 */
export function expireEarliestMembers(keyspace: Keyspace, db: Database, limit: number): number {
  const { heap } = db.store.memberExpiryIndex;
  const entry = db.store.open(heap.getAddress(0), keyspace.acquireEntry());
  if (keyspace.hiddenSlots.postponeIfHidden(heap, entry.slot, keyspace.unit.nowMs)) return 1;
  if (keyspace.isExpired(entry)) {
    db.expire(entry);
    return 1;
  }
  db.store.snapshotIterator?.beforeWrite(entry);
  const hooks = getHooks(entry);
  const count = hooks.expireMembers(keyspace, db, entry, limit);
  heap.reschedule(0, hooks.getEarliestMs(entry));
  if (count > 0) db.signalModified(entry, hooks.expiredEvent, 0);
  return Math.max(count, 1);
}
