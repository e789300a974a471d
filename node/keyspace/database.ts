/**
 * One numbered database, as commands use it.
 *
 * A write calls `findForWrite` or `findOrCreate`, modifies the value, and calls `signalModified`. That call counts the
 * change, so that the command is logged; notifies WATCH, blocked clients and tracking; publishes the keyspace
 * notification; and deletes a collection that has become empty.
 *
 * A key is given as `args` and an `index`. A lookup with a `type` throws WRONGTYPE for any other type, so validate all
 * arguments and look up all keys before modifying anything.
 */
import { hashArg } from '../memory/hash.ts';
import type { Random } from '../platform/random.ts';
import type { Args } from '../protocol/args.ts';
import { copyBytes } from '../protocol/bytes.ts';
import { WRONG_TYPE } from '../protocol/errors.ts';
import type { Int64 } from '../protocol/numbers.ts';
import { DATA_TYPES, type DataType, STRING_TYPE_ID } from './data-type.ts';
import type { Entry } from './entry.ts';
import { DEL_EVENT, EXPIRED_EVENT, KEY_MISS_EVENT, type KeyEvent, METADATA_EVENT, NEW_EVENT } from './events.ts';
import { KeyStore } from './key-store.ts';
import type { Keyspace } from './keyspace.ts';

export class Database {
  readonly index: number;
  /** FLUSHDB and SWAPDB replace the store. */
  store: KeyStore;
  readonly random: Random;
  private readonly keyspace: Keyspace;

  constructor(keyspace: Keyspace, index: number, hasSlots: boolean) {
    this.keyspace = keyspace;
    this.random = keyspace.platform.random;
    this.index = index;
    this.store = new KeyStore(hasSlots);
  }

  /** Looks up a key to read its value. Counts a hit or a miss, and updates the key's access clock. */
  find(args: Args, index: number, type?: DataType): Entry | undefined {
    const entry = this.inspect(args, index);
    return entry === undefined ? undefined : this.touchAndCheckType(entry, type);
  }

  /** Looks up a key to read its metadata, as TYPE and TTL do. Counts a hit or a miss, but is not an access. */
  inspect(args: Args, index: number): Entry | undefined {
    const entry = this.peek(args, index);
    if (entry !== undefined) this.keyspace.stats.hits++;
    else this.recordMiss(args, index);
    return entry;
  }

  /** Looks up a key with no side effect, except that an expired key is deleted. */
  peek(args: Args, index: number): Entry | undefined {
    const entry = this.lookup(args, index);
    if (entry === undefined || !this.keyspace.isExpired(entry)) return entry;
    if (this.keyspace.expiryMode === 'remove' || this.keyspace.isWriting) this.expire(entry);
    return undefined;
  }

  /** Looks up a key that the command may modify or delete. */
  findForWrite(args: Args, index: number, type?: DataType): Entry | undefined {
    const entry = this.lookup(args, index);
    if (entry === undefined) return undefined;
    if (this.keyspace.isExpired(entry)) {
      this.expire(entry);
      return undefined;
    }
    this.store.snapshotIterator?.beforeWrite(entry);
    return this.touchAndCheckType(entry, type);
  }

  /** Like `findForWrite`, for a command that also replies with the value, and so counts as a hit or a miss. */
  findForReadWrite(args: Args, index: number, type: DataType): Entry | undefined {
    const entry = this.findForWrite(args, index, type);
    if (entry !== undefined) this.keyspace.stats.hits++;
    else this.recordMiss(args, index);
    return entry;
  }

  /**
   * A missing key is created with an empty value, and removed again at the command's end unless `signalModified`
   * follows.
   */
  findOrCreate(args: Args, index: number, type: DataType): Entry {
    return this.findForWrite(args, index, type) ?? this.create(args, index, type);
  }

  /** Creates a key that `findForWrite` has just found missing, with the same contract as `findOrCreate`. */
  create(args: Args, index: number, type: DataType, size = 0): Entry {
    const entry = this.createDetachedEntry(args, index, type, size);
    this.link(entry);
    this.keyspace.removeUnlessChanged(this, entry);
    return entry;
  }

  /** Creates an entry that is not in the index. The caller must pass it to `install` or `keyspace.release`. */
  createDetachedEntry(args: Args, index: number, type: DataType, size = 0, expiry?: Int64): Entry {
    const entry = this.keyspace.acquireEntry();
    entry.create(args.buf, args.getStart(index), args.getSize(index), type.id, size, expiry !== undefined);
    if (expiry !== undefined) entry.writeExpiry(expiry);
    entry.hash = hashArg(args, index);
    entry.slot = this.store.hasSlots ? args.getSlot(index) : 0;
    entry.clock = this.keyspace.accessClock.initial;
    return entry;
  }

  /**
   * Replaces `oldEntry`, the result of `findForWrite` for the same key, with a detached entry. `signalModified` must follow.
   */
  install(entry: Entry, oldEntry: Entry | undefined): Entry {
    if (oldEntry !== undefined) this.remove(oldEntry);
    this.link(entry);
    entry.isNew = oldEntry === undefined;
    return entry;
  }

  /**
   * Like `install`, for the result of a *STORE command: an empty one deletes the key. Calls `signalModified` itself.
   */
  storeResult(entry: Entry, oldEntry: Entry | undefined, event: KeyEvent): void {
    if (entry.size > 0) return this.signalModified(this.install(entry, oldEntry), event);
    this.keyspace.release(entry);
    if (oldEntry !== undefined) this.delete(oldEntry);
  }

  /** Replaces `oldEntry`, of any type, with an uninitialized string of `size` bytes. `signalModified` must follow. */
  putString(args: Args, index: number, oldEntry: Entry | undefined, size: number, expiry: Int64 | undefined): Entry {
    if (oldEntry === undefined || !oldEntry.isString) {
      return this.install(this.createDetachedEntry(args, index, DATA_TYPES[STRING_TYPE_ID], size, expiry), oldEntry);
    }
    if (oldEntry.size !== size || oldEntry.encoding !== 0 || oldEntry.isExpiring || expiry !== undefined) {
      this.store.reshape(oldEntry, 0, size, 0, expiry);
    }
    return oldEntry;
  }

  /** `putString` with the bytes of an argument. */
  setString(
    args: Args,
    index: number,
    oldEntry: Entry | undefined,
    valueIndex: number,
    expiry: Int64 | undefined,
  ): Entry {
    const entry = this.putString(args, index, oldEntry, args.getSize(valueIndex), expiry);
    copyBytes(args.buf, args.getStart(valueIndex), entry.buf, entry.start, entry.size);
    return entry;
  }

  /**
   * Moves `entry` to the key in argument `index`, which must not exist in `target`. It keeps its expiry time and access
   * clock, and a large collection's members are not copied. `target.signalModified` must follow.
   */
  transfer(entry: Entry, sourceEvent: KeyEvent, target: Database, args: Args, index: number): void {
    target.notifyArg(args, index, NEW_EVENT);
    this.notifyListeners(entry, sourceEvent);
    this.store.unlink(entry);
    entry.rekey(args.buf, args.getStart(index), args.getSize(index));
    entry.hash = hashArg(args, index);
    entry.slot = target.store.hasSlots ? args.getSlot(index) : 0;
    target.store.link(entry);
  }

  /** Sets the expiry time of `entry`, or clears it if `expiry` is undefined. `signalModified` must follow. */
  setExpiry(entry: Entry, expiry: Int64 | undefined): void {
    this.store.reshape(entry, entry.encoding, entry.size, entry.size, expiry);
  }

  /** Reports a write of `count` elements. Deletes the key if it is an empty collection. */
  signalModified(entry: Entry, event: KeyEvent, count = 1): void {
    this.keyspace.changeCount += count;
    if (entry.memberExpiry !== undefined) this.store.memberExpiryIndex.update(entry);
    if (entry.isNew) {
      entry.isNew = false;
      this.notify(entry, NEW_EVENT);
    }
    this.notifyListeners(entry, event);
    if (entry.size === 0 && !entry.isString) this.discard(entry, DEL_EVENT);
  }

  /**
   * Like `signalModified`, for a write to a key's metadata, such as a stream's consumer groups. It never deletes the
   * key or unblocks a client, and publishes a notification only if `event` is given.
   */
  markDirty(entry: Entry, event?: KeyEvent): void {
    const { keyspace } = this;
    keyspace.assertUnitIsOpen();
    keyspace.changeCount++;
    if (keyspace.lastWriteOffsets.isEnabled) keyspace.lastWriteOffsets.recordWrite(entry.hash);
    for (const listener of keyspace.listeners) {
      if (!listener.ignoresMetadata) listener.onKeyChanged(this, entry, event ?? METADATA_EVENT);
    }
    if (event !== undefined) this.notify(entry, event);
  }

  /** Publishes an additional notification for a write that `signalModified` reports. */
  notify(entry: Entry, event: KeyEvent): void {
    const { notifier, hiddenSlots } = this.keyspace;
    if (notifier === undefined || hiddenSlots.has(entry.slot)) return;
    notifier.notify(this, entry.buf, entry.keyStart, entry.keySize, event);
  }

  delete(entry: Entry, event = DEL_EVENT): void {
    this.keyspace.changeCount++;
    this.discard(entry, event);
  }

  /** Deletes an expired key. */
  expire(entry: Entry): void {
    this.keyspace.stats.expiredKeys++;
    this.deleteAndPropagate(entry, EXPIRED_EVENT);
  }

  /** Deletes a key without a client's command, as expiry and eviction do, and logs a DEL. */
  deleteAndPropagate(entry: Entry, event: KeyEvent): void {
    this.keyspace.unit.effects.addImplicit(this.index, 'DEL').bytes(entry.buf, entry.keyStart, entry.keySize);
    this.discard(entry, event);
  }

  /** Removes a key without notifying listeners or logging. */
  remove(entry: Entry): void {
    const isAdopted = this.store.snapshotIterator?.beforeRemove(entry);
    this.store.unlink(entry);
    if (!isAdopted) this.keyspace.release(entry);
  }

  private lookup(args: Args, index: number): Entry | undefined {
    const { keyspace } = this;
    const entry = keyspace.acquireEntry();
    const isFound = this.store.lookup(args, index, entry);
    if (keyspace.lastWriteOffsets.isEnabled) keyspace.lastWriteOffsets.recordRead(entry.hash);
    if (isFound) return entry;
    keyspace.returnEntry(entry);
    return undefined;
  }

  private recordMiss(args: Args, index: number): void {
    this.keyspace.stats.misses++;
    this.notifyArg(args, index, KEY_MISS_EVENT);
  }

  private notifyArg(args: Args, index: number, event: KeyEvent): void {
    const { notifier, hiddenSlots } = this.keyspace;
    if (notifier === undefined || (this.store.hasSlots && hiddenSlots.has(args.getSlot(index)))) return;
    notifier.notify(this, args.buf, args.getStart(index), args.getSize(index), event);
  }

  private touchAndCheckType(entry: Entry, type: DataType | undefined): Entry {
    if (this.keyspace.unit.touchesKeys) this.keyspace.accessClock.touch(entry);
    if (type !== undefined && entry.typeId !== type.id) throw WRONG_TYPE;
    return entry;
  }

  private link(entry: Entry): void {
    this.store.link(entry);
    entry.isNew = true;
  }

  private discard(entry: Entry, event: KeyEvent): void {
    this.notifyListeners(entry, event);
    this.remove(entry);
  }

  private notifyListeners(entry: Entry, event: KeyEvent): void {
    this.keyspace.assertUnitIsOpen();
    const { listeners, lastWriteOffsets } = this.keyspace;
    if (lastWriteOffsets.isEnabled) lastWriteOffsets.recordWrite(entry.hash);
    for (let i = 0; i < listeners.length; i++) listeners[i].onKeyChanged(this, entry, event);
    this.notify(entry, event);
  }
}
