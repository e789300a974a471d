/** Reads the records of an RDB file, between its header and its checksum. */
import type { Logger } from 'pino';
import {
  checkFormat,
  EmptyCollectionError,
  FormatError,
  formatHeader,
  HEADER_BYTES,
  isValkeyDialect,
  Opcode,
  Prefix,
  RdbType,
  UnsupportedError,
} from '../../codec/format.ts';
import { readTemplate } from '../../codec/hash-templates.ts';
import { getModuleTypeName, skipModuleFields } from '../../codec/module.ts';
import { Field, type RdbReader, RdbString } from '../../codec/reader.ts';
import type { Job } from '../../keyspace/background.ts';
import { STRING_TYPE_ID } from '../../keyspace/data-type.ts';
import { Entry } from '../../keyspace/entry.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import { copyBytes } from '../../protocol/bytes.ts';
import type { Int64 } from '../../protocol/numbers.ts';
import { findLibraryName, type Libraries } from '../../scripting/libraries.ts';
import type { Destination } from './destinations.ts';

/** The metadata read from a file so far. Strings are byte strings. */
export class RdbContents {
  /** 0 until the header has been read; 80 and above is Valkey's dialect. */
  version = 0;
  readonly aux = new Map<string, string>();
  readonly libraries: Libraries = new Map();
  /** Redis modules whose auxiliary data, which belongs to no key, was skipped. */
  readonly skippedModules = new Set<string>();
  keys = 0;
  /** Expired keys that were dropped, and are not counted in `keys`. */
  expiredKeys = 0;
  /** Collections without elements, which were skipped. */
  emptyKeys = 0;
  /** Keys that were loaded without the NO-EVICT flag that Redis's BLESS had set. */
  noEvictKeys = 0;

  warnAboutSkipped(logger: Pick<Logger, 'warn'>): void {
    for (const name of this.skippedModules) {
      logger.warn(`Skipped the auxiliary data of the module ${JSON.stringify(name)}`);
    }
    if (this.emptyKeys > 0) logger.warn(`Skipped ${this.emptyKeys} keys whose collections are empty`);
    if (this.noEvictKeys > 0) {
      logger.warn(`Ignored the NO-EVICT flag of ${this.noEvictKeys} keys: maxmemory-policy applies to them too`);
    }
  }
}

/** The maximum size of an aux field or a library. */
const MAX_TEXT_BYTES = 256 * 1024 * 1024;
/** The name, version and flags of a class of key metadata. */
const METADATA_CLASS_BYTES = 4;
const FORKLESS_SYNC_FILE =
  'it has replicated commands between its keys (opcode 242), as the file of a Valkey replica has after a forkless ' +
  'sync; run SAVE on that server and load the new file';

export class RdbParser {
  readonly contents = new RdbContents();
  private readonly input: RdbReader;
  private readonly keyspace: Keyspace;
  private readonly destination: Destination;
  private dropsExpired: boolean;
  private readonly key = new RdbString();
  private isInKey = false;
  private readonly entry = new Entry();
  /** True while `entry` is a detached record that the parser must free on failure. */
  private hasDetachedEntry = false;
  /** Attributes of the next key, from the opcodes that precede it. */
  private expiry: Int64 | undefined = undefined;
  private idleSeconds = -1;
  private frequency = -1;

  constructor(input: RdbReader, keyspace: Keyspace, destination: Destination, dropsExpired: boolean) {
    this.input = input;
    this.keyspace = keyspace;
    this.destination = destination;
    this.dropsExpired = dropsExpired;
  }

  /** The key whose value is being read. */
  get currentKey(): RdbString | undefined {
    return this.isInKey ? this.key : undefined;
  }

  /** Returns after the EOF opcode. */
  *run(): Job {
    const { input } = this;
    while (!input.hasFields(HEADER_BYTES)) yield;
    input.version = this.contents.version = parseVersion(input.buf.getText(input.skip(HEADER_BYTES), HEADER_BYTES));
    for (;;) {
      this.readBufferedStrings();
      while (!input.hasFields(1)) yield;
      const type = input.readByte();
      if (type === Opcode.End) break;
      yield* type < Opcode.NoEvict ? this.readKey(type) : this.readOpcode(type);
    }
    this.keyspace.loadedValkeyVersion = this.contents.aux.get('valkey-ver') ?? '';
    this.keyspace.loadedRedisVersion = this.contents.aux.get('redis-ver') ?? '';
  }

  /** Frees a partially read value. */
  abandon(): void {
    if (this.hasDetachedEntry) this.keyspace.release(this.entry);
    this.hasDetachedEntry = false;
  }

  /** Fast path without a generator per key: string keys that are entirely in the window, and their attributes. */
  private readBufferedStrings(): void {
    const { input, key, entry } = this;
    while (input.offset < input.end) {
      const type = input.buf.bytes[input.offset];
      if (type !== RdbType.String) {
        if (this.readKeyAttribute(type)) continue;
        return;
      }
      if (this.readPlainString()) continue;
      if (!input.hasFields(1, Field.String)) return;
      const keyOffset = input.skip(1);
      input.readString(key);
      this.isInKey = true;
      if (!input.hasFields(Field.String)) {
        input.offset = keyOffset;
        return;
      }
      const { buf, start, size } = input.readString(input.value);
      entry.create(key.buf, key.start, key.size, STRING_TYPE_ID, size, this.expiry !== undefined);
      copyBytes(buf, start, entry.buf, entry.start, size);
      this.finishKey();
    }
  }

  /** Fastest path: a key of under 64 bytes with a value of under 16 KiB, both unencoded. */
  private readPlainString(): boolean {
    const { input, entry } = this;
    const { buf, offset, end } = input;
    const { bytes } = buf;
    if (end - offset < 2 + Prefix.Length14 + 2) return false;
    const keySize = bytes[offset + 1];
    if (keySize >= Prefix.Length14) return false;
    let start = offset + 2 + keySize;
    let size = bytes[start++];
    if (size >= Prefix.Length32) return false;
    if (size >= Prefix.Length14) size = ((size - Prefix.Length14) << 8) | bytes[start++];
    if (size > end - start) return false;
    input.offset = start + size;
    entry.create(buf, offset + 2, keySize, STRING_TYPE_ID, size, this.expiry !== undefined);
    copyBytes(buf, start, entry.buf, entry.start, size);
    this.finishKey();
    return true;
  }

  /** Reads `opcode` if it is an attribute of the next key and is entirely in the window. Returns true if it did. */
  private readKeyAttribute(opcode: number): boolean {
    const { input } = this;
    if (opcode === Opcode.ExpireTimeMs && input.hasFields(9)) {
      input.offset++;
      this.expiry = input.readInt64();
    } else if (opcode === Opcode.IdleSeconds && input.hasFields(1, Field.Length)) {
      input.offset++;
      this.idleSeconds = input.readLength();
    } else if (opcode === Opcode.Frequency && input.hasFields(2)) {
      input.offset++;
      this.frequency = input.readByte();
    } else if (opcode === Opcode.ExpireTimeSeconds && input.hasFields(5)) {
      this.expiry = input.buf.view.getInt32(input.skip(5) + 1, true) * 1000;
    } else return false;
    return true;
  }

  private *readKey(rdbType: number): Job {
    const { input, key, entry } = this;
    while (!input.hasFields(Field.String)) yield;
    input.readString(key).detach();
    this.isInKey = true;
    while (rdbType === RdbType.Module && !input.hasFields(Field.Length)) yield;
    const reader = this.keyspace.types.selectReader(input, rdbType);
    entry.create(key.buf, key.start, key.size, reader.type.id, 0, this.expiry !== undefined);
    this.hasDetachedEntry = true;
    try {
      yield* reader.read(input, entry);
    } catch (error) {
      if (!(error instanceof EmptyCollectionError)) throw error;
      this.contents.emptyKeys++;
      this.abandon();
      return this.resetKeyState();
    }
    this.hasDetachedEntry = false;
    this.finishKey();
  }

  private finishKey(): void {
    const { entry, expiry, keyspace } = this;
    entry.clock = keyspace.accessClock.getRestoredClock(this.idleSeconds, this.frequency);
    if (expiry !== undefined) entry.writeExpiry(expiry);
    this.resetKeyState();
    if (expiry !== undefined && this.dropsExpired && expiry < keyspace.unit.nowMs) {
      this.contents.expiredKeys++;
      keyspace.release(entry);
    } else {
      this.contents.keys++;
      this.destination.add(entry);
    }
  }

  private resetKeyState(): void {
    this.isInKey = false;
    this.expiry = undefined;
    this.idleSeconds = -1;
    this.frequency = -1;
  }

  private *readOpcode(opcode: Opcode): Job {
    const { input, contents } = this;
    switch (opcode) {
      case Opcode.Database:
        return this.destination.select(yield* input.awaitLength());
      case Opcode.DatabaseSizes:
        return yield* input.skipLengths(2);
      case Opcode.SlotSizes:
        return yield* input.skipLengths(3);
      case Opcode.Aux:
        contents.aux.set(yield* this.readText(), yield* this.readText());
        // A replication stream may continue from this file, and it has the DEL of each expired key.
        if (contents.aux.has('repl-id')) this.dropsExpired = false;
        return;
      case Opcode.NoEvict:
        if (isValkeyDialect(input.version)) throw new UnsupportedError(`opcode ${opcode} of Valkey's RDB format`);
        contents.noEvictKeys++;
        return;
      case Opcode.TemplateOrCommand:
        checkFormat(!isValkeyDialect(input.version), FORKLESS_SYNC_FILE);
        return yield* readTemplate(input);
      case Opcode.Library: {
        const code = yield* this.readText();
        const name = findLibraryName(code);
        checkFormat(name !== undefined, 'a library of functions has no name');
        checkFormat(!contents.libraries.has(name), `duplicate library ${name}`);
        contents.libraries.set(name, { code });
        return;
      }
      case Opcode.ModuleAux:
        contents.skippedModules.add(getModuleTypeName(yield* input.awaitUint64()));
        return yield* skipModuleFields(input);
      case Opcode.PreviewLibrary:
        throw new FormatError('it holds functions in the format of a release candidate of Redis 7.0');
      case Opcode.Extension:
        checkFormat(!isValkeyDialect(input.version), 'it was saved in the middle of a slot import');
        return yield* this.rejectKeyMetadata();
      default:
        for (input.offset--; !this.readKeyAttribute(opcode);) yield;
    }
  }

  /** Skips a key's module metadata only so that the error can name the key. */
  private *rejectKeyMetadata(): Job {
    const { input } = this;
    for (let remainingCount = yield* input.awaitLength(); remainingCount > 0; remainingCount--) {
      while (!input.hasFields(METADATA_CLASS_BYTES)) yield;
      input.skip(METADATA_CLASS_BYTES);
      yield* skipModuleFields(input);
    }
    while (!input.hasFields(1, Field.String)) yield;
    input.skip(1);
    input.readString(this.key).detach();
    this.isInKey = true;
    throw new UnsupportedError('module metadata on a key');
  }

  private *readText(): Generator<void, string> {
    const text = yield* this.input.awaitString(this.input.value);
    checkFormat(text.size <= MAX_TEXT_BYTES, 'an aux field or a library is longer than 256 MiB');
    return text.toString();
  }
}

function parseVersion(header: string): number {
  const digits = /^(?:REDIS|VALKEY)(\d+)$/.exec(header)?.[1];
  checkFormat(digits !== undefined, 'it is not an RDB file');
  const version = Number(digits);
  checkFormat(version > 0 && formatHeader(version) === header, `its header ${header} is neither Redis's nor Valkey's`);
  return version;
}
