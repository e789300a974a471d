/**
 * RESTORE-PIECE: a large key arrives as an RDB file in chunks, and is loaded incrementally.
 *
 * The partial value is in no database, so no snapshot has it. The key therefore holds a list of the chunks so far:
 * a replica that synced halfway, or a node that restarted from a rewritten AOF, rebuilds the value from that list.
 * The last chunk replaces the list with the value.
 * So the partial values are a cache, and the least recently used is evicted when they exceed their memory budget.
 */
import { runToCompletion } from '../../codec/writer.ts';
import type { Call } from '../../execution/call.ts';
import { type Command, defineCommand } from '../../execution/command.ts';
import type { Database } from '../../keyspace/database.ts';
import { Entry } from '../../keyspace/entry.ts';
import { defineKeyEvent, type KeyListener } from '../../keyspace/events.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import { hashArg } from '../../memory/hash.ts';
import { ByteStringMap } from '../../memory/strings.ts';
import { RdbError, RdbLoader } from '../../persistence/rdb/loader.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { ElementWriter } from '../../structures/listpack.ts';
import { forEachElement, getListLength } from '../../types/list/cursor.ts';
import { ListEnd } from '../../types/list/layout.ts';
import { pushToList } from '../../types/list/list.ts';
import { getListLimits, listType } from '../../types/list/type.ts';

const CHUNK_EVENT = defineKeyEvent('restore', 'unpublished');
const OUT_OF_ORDER = new ReplyError('ERR The chunk does not follow those that the key holds');
const BAD_DATA = new ReplyError('ERR Bad data format');

/** The size of the loader's buffer and parser. */
const PARTIAL_VALUE_OVERHEAD_BYTES = 72 * 1024;

const elementWriter = new ElementWriter();

class PartialValue {
  /** The value, once it is complete. */
  result: Entry | undefined;
  readonly loader: RdbLoader;
  readonly keyHash: number;
  /** Excludes the value, which the allocator counts. The key is stored three times. */
  readonly sizeBytes: number;
  private readonly keyspace: Keyspace;

  constructor(keyspace: Keyspace, key: string, keyHash: number) {
    this.keyspace = keyspace;
    this.keyHash = keyHash;
    this.sizeBytes = PARTIAL_VALUE_OVERHEAD_BYTES + 3 * key.length;
    this.loader = new RdbLoader(keyspace, {
      select() {},
      add: (entry) => {
        if (this.result || entry.getKeyText() !== key) keyspace.release(entry);
        else this.result = new Entry().open(entry.record);
      },
      *finish() {},
      abort() {},
    });
  }

  add(chunk: Buffer): void {
    runToCompletion(this.loader.push(chunk));
  }

  discard(): void {
    this.loader.abort();
    if (this.result) this.keyspace.release(this.result);
    this.result = undefined;
  }
}

class ChunkedRestorer implements KeyListener {
  private readonly keyspace: Keyspace;
  /** Keyed by database and key, in least recently used order. */
  private readonly cache = new ByteStringMap<PartialValue>();
  /** Counts the cached keys by hash, so that a change to any other key needs no lookup by name. */
  private readonly countsByHash = new Map<number, number>();

  constructor(keyspace: Keyspace) {
    this.keyspace = keyspace;
  }

  restoreChunk({ db, args, reply, keyspace }: Call): void {
    const chunks = db.findForWrite(args, 1, listType);
    if (args.getInt(2) !== (chunks ? getListLength(chunks) : 0)) throw OUT_OF_ORDER;
    const id = `${db.index} ${args.getText(1)}`;
    const cachedValue = this.cache.get(id);
    const partialValue = cachedValue ?? new PartialValue(this.keyspace, args.getText(1), hashArg(args, 1));
    this.removeFromCache(id);
    try {
      if (!cachedValue && chunks) for (const chunk of copyChunks(chunks)) partialValue.add(chunk);
      partialValue.add(args.buf.bytes.subarray(args.getStart(3), args.getStart(3) + args.getSize(3)));
      if (partialValue.loader.isDone && !partialValue.result) throw BAD_DATA;
    } catch (error) {
      partialValue.discard();
      throw error instanceof RdbError ? BAD_DATA : error;
    }

    if (partialValue.loader.isDone) {
      const value = partialValue.result as Entry;
      value.hash = partialValue.keyHash;
      value.slot = db.store.hasSlots ? args.getSlot(1) : 0;
      db.signalModified(db.install(value, chunks), CHUNK_EVENT);
    } else {
      const list = chunks ?? db.create(args, 1, listType);
      pushToList(
        list,
        getListLimits(keyspace),
        ListEnd.Tail,
        elementWriter.setText(args.buf, args.getStart(3), args.getSize(3)),
      );
      db.signalModified(list, CHUNK_EVENT);
      this.addToCache(id, partialValue);
    }
    reply.ok();
  }

  onKeyChanged(db: Database, entry: Entry): void {
    if (this.countsByHash.has(entry.hash)) this.discard(`${db.index} ${entry.getKeyText()}`);
  }

  onKeysReplaced(): void {
    for (const id of this.cache.keys()) this.discard(id);
  }

  private addToCache(id: string, partialValue: PartialValue): void {
    const { cache, countsByHash } = this;
    this.keyspace.budgets.partialValues.addBytes(partialValue.sizeBytes);
    for (const oldestId of cache.keys()) {
      if (!this.keyspace.budgets.partialValues.isExceeded) break;
      this.discard(oldestId);
    }
    cache.set(id, partialValue);
    countsByHash.set(partialValue.keyHash, (countsByHash.get(partialValue.keyHash) ?? 0) + 1);
    this.keyspace.addListener(this);
  }

  private discard(id: string): void {
    this.cache.get(id)?.discard();
    this.removeFromCache(id);
  }

  private removeFromCache(id: string): void {
    const { cache, countsByHash } = this;
    const partialValue = cache.get(id);
    if (!partialValue) return;
    cache.delete(id);
    this.keyspace.budgets.partialValues.addBytes(-partialValue.sizeBytes);
    const count = countsByHash.get(partialValue.keyHash) as number;
    if (count > 1) countsByHash.set(partialValue.keyHash, count - 1);
    else countsByHash.delete(partialValue.keyHash);
    if (cache.size === 0) this.keyspace.removeListener(this);
  }
}

/** Returns copies, since loading a chunk may itself build a list. */
function copyChunks(chunks: Entry): Buffer[] {
  const copies: Buffer[] = [];
  forEachElement(chunks, 0, getListLength(chunks), (buf, start, size) => {
    copies.push(Buffer.from(buf.bytes.subarray(start, start + size)));
  });
  return copies;
}

export function createRestoreChunkCommand(keyspace: Keyspace): Command {
  const restorer = new ChunkedRestorer(keyspace);
  return defineCommand({
    name: 'RESTORE-PIECE',
    summary: 'For nodes: adds the next chunk of a large key whose slot is being imported.',
    syntax: 'key index bytes',
    arity: 4,
    flags: ['write', 'denyoom', 'admin', 'noscript'],
    acl: ['keyspace'],
    keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
    run: (call) => restorer.restoreChunk(call),
  });
}
