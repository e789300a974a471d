/**
 * The descriptor of a data type: everything that the keyspace, persistence and the generic commands need to know.
 *
 * A record's header stores its type and encoding as one 6-bit encoding id. A type's encodings have consecutive ids,
 * and the first of them is also the type's id. Ids are assigned as modules load, so they are valid for all nodes of
 * one process and are never persisted or sent.
 */
import assert from 'node:assert';
import type { ValueCodec } from '../codec/value-codec.ts';
import type { MemoryMethods, Value } from '../structures/value.ts';
import type { Database } from './database.ts';
import type { Entry } from './entry.ts';
import type { KeyEvent } from './events.ts';
import type { Keyspace } from './keyspace.ts';

/** The hooks of an encoding whose members have their own expiry times. */
export interface MemberExpiry {
  /** Returns the earliest expiry time of any member, or Infinity if no member has one. */
  getEarliestMs(value: Value): number;
  /** Returns the index that `setHeapIndex` stored. It is NOT_IN_HEAP when the value enters the encoding. */
  getHeapIndex(value: Value): number;
  setHeapIndex(value: Value, index: number): void;
  /** Converts a value in which no member has an expiry time to an encoding without these hooks. */
  convertToPersistent(value: Value): void;
  /** Removes and propagates up to `limit` expired members, and returns their number. */
  expireMembers(keyspace: Keyspace, db: Database, entry: Entry, limit: number): number;
  /** Published after `expireMembers` has removed any member. */
  readonly expiredEvent: KeyEvent;
}

export const NOT_IN_HEAP = -1;

export interface Encoding {
  /** The reply of OBJECT ENCODING. */
  readonly name: string | ((value: Value) => string);
  /** Required if the value owns allocations outside its record. */
  readonly memory?: MemoryMethods;
  readonly memberExpiry?: MemberExpiry;
  /** True if the value starts with the root of a hash index of its members, so that a pipeline can prefetch them. */
  readonly hasMemberIndex?: boolean;
}

export interface DataTypeSpec<Settings> {
  /** The reply of TYPE, and the argument of SCAN's TYPE option. */
  readonly name: string;
  /** The ACL category of the type's commands. */
  readonly aclCategory: string;
  /** Indexed by `Value.encoding`. A new value has encoding 0, which is stored entirely inside the record. */
  readonly encodings: readonly Encoding[];
  readonly rdb: ValueCodec<Settings>;
  /** True for the one type whose value is plain bytes. It may be empty, and a short one has the compact record layout. */
  readonly isString?: boolean;
}

export const ENCODING_ID_COUNT = 64;
/** A short record has no encoding id in its header, and implies this one. */
export const STRING_TYPE_ID = 0;
/** The ids below this are reserved for the string type, whenever its module loads. */
const STRING_ENCODING_COUNT = 2;

/** All three are indexed by encoding id. */
export const TYPE_IDS = new Uint8Array(ENCODING_ID_COUNT);
export const DATA_TYPES = new Array<DataType>(ENCODING_ID_COUNT);
export const ENCODINGS = new Array<Encoding>(ENCODING_ID_COUNT);
let nextEncodingId = STRING_ENCODING_COUNT;

/** `Settings` is what each node keeps for the type: see TypeRegistry. */
export interface DataType<Settings = never> {
  readonly id: number;
  readonly name: string;
  readonly aclCategory: string;
  readonly rdb: ValueCodec<Settings>;
}

/** Call it once per type, at module level. A node supports the type once a feature has registered it. */
export function defineDataType<Settings = void>(spec: DataTypeSpec<Settings>): DataType<Settings> {
  const { name, aclCategory, encodings, rdb, isString } = spec;
  const id = isString ? STRING_TYPE_ID : nextEncodingId;
  const endId = id + encodings.length;
  assert(endId <= (isString ? STRING_ENCODING_COUNT : ENCODING_ID_COUNT), `too few encoding ids are left for ${name}`);
  assert(DATA_TYPES[id] === undefined, `${name} is a second string type`);
  assert(Object.keys(encodings[0]).length === 1, `encoding 0 of ${name} must have only a name`);
  nextEncodingId = Math.max(nextEncodingId, endId);
  const type = { id, name, aclCategory, rdb };
  TYPE_IDS.fill(id, id, endId);
  DATA_TYPES.fill(type, id, endId);
  for (const [index, { name, memory, memberExpiry, hasMemberIndex }] of encodings.entries()) {
    // One object shape keeps the property loads of Entry monomorphic.
    ENCODINGS[id + index] = { name, memory, memberExpiry, hasMemberIndex };
  }
  return type;
}
