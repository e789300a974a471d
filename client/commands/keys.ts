/** The methods for keys of any type. */

import {
  createOptionsEncoder,
  defineCommand,
  definePositional,
  defineWithKey,
  defineWithKeys,
  defineWithoutArgs,
  encodeExpireOptions,
  encodeFlag,
  encodeKey,
  encodeLimit,
  encodeNumber,
  type InferOptions,
  type Integer,
  type Key,
  type OneOrMore,
  requireSafeInteger,
  SCAN,
  toArray,
} from './define.ts';
import * as readers from './replies.ts';

export type KeyType = 'string' | 'list' | 'hash' | 'set' | 'zset' | 'stream' | (string & {});

const encodeCopyOptions = createOptionsEncoder({ db: encodeNumber, replace: encodeFlag });
const encodeRestoreOptions = createOptionsEncoder({
  replace: encodeFlag,
  absTtl: encodeFlag,
  idleTime: encodeNumber,
  freq: encodeNumber,
});
const encodeScanOptions = createOptionsEncoder({ ...SCAN, type: (type: KeyType) => ['TYPE', type] });
const encodeSortOptions = createOptionsEncoder({
  by: encodeKey,
  limit: encodeLimit,
  get: (patterns: OneOrMore<Key>) => toArray(patterns).flatMap((pattern) => ['GET', pattern]),
  desc: encodeFlag,
  alpha: encodeFlag,
});
const defineRename = definePositional<[key: Key, newKey: Key]>();

const defineExpire = (name: string) =>
  defineCommand(
    (key: Key, time: Integer, options?: InferOptions<typeof encodeExpireOptions>) => [
      name,
      key,
      requireSafeInteger(time),
      ...encodeExpireOptions(options),
    ],
    readers.boolean,
  );
const defineSort = (name: string) =>
  defineCommand(
    (key: Key, options?: InferOptions<typeof encodeSortOptions>) => [name, key, ...encodeSortOptions(options)],
    readers.list(readers.nullableText),
  );

export const keys = {
  copy: defineCommand(
    (source: Key, destination: Key, options?: InferOptions<typeof encodeCopyOptions>) => [
      'COPY',
      source,
      destination,
      ...encodeCopyOptions(options),
    ],
    readers.boolean,
  ),
  del: defineWithKeys('DEL', readers.count),
  dump: { ...defineWithKey('DUMP', readers.nullable(readers.bytes)), isBinary: true },
  exists: defineWithKeys('EXISTS', readers.count),
  expire: defineExpire('EXPIRE'),
  expireat: defineExpire('EXPIREAT'),
  expiretime: defineWithKey('EXPIRETIME', readers.int),
  keys: definePositional<[pattern: Key]>()('KEYS', readers.texts),
  move: definePositional<[key: Key, database: number]>()('MOVE', readers.boolean),
  objectEncoding: defineWithKey('OBJECT ENCODING', readers.nullable(readers.string)),
  objectFreq: defineWithKey('OBJECT FREQ', readers.nullable(readers.count)),
  objectIdletime: defineWithKey('OBJECT IDLETIME', readers.nullable(readers.count)),
  objectRefcount: defineWithKey('OBJECT REFCOUNT', readers.nullable(readers.count)),
  persist: defineWithKey('PERSIST', readers.boolean),
  pexpire: defineExpire('PEXPIRE'),
  pexpireat: defineExpire('PEXPIREAT'),
  pexpiretime: defineWithKey('PEXPIRETIME', readers.int),
  pttl: defineWithKey('PTTL', readers.int),
  randomkey: defineWithoutArgs('RANDOMKEY', readers.nullableText),
  rename: defineRename('RENAME', readers.ok),
  renamenx: defineRename('RENAMENX', readers.boolean),
  restore: defineCommand(
    (key: Key, ttlMs: Integer, dump: Buffer, options?: InferOptions<typeof encodeRestoreOptions>) => [
      'RESTORE',
      key,
      requireSafeInteger(ttlMs),
      dump,
      ...encodeRestoreOptions(options),
    ],
    readers.ok,
  ),
  scan: defineCommand(
    (cursor: string, options?: InferOptions<typeof encodeScanOptions>) => [
      'SCAN',
      cursor,
      ...encodeScanOptions(options),
    ],
    readers.page(readers.texts),
  ),
  sort: defineSort('SORT'),
  sortRo: defineSort('SORT_RO'),
  sortStore: defineCommand(
    (key: Key, destination: Key, options?: InferOptions<typeof encodeSortOptions>) => [
      'SORT',
      key,
      ...encodeSortOptions(options),
      'STORE',
      destination,
    ],
    readers.count,
  ),
  touch: defineWithKeys('TOUCH', readers.count),
  ttl: defineWithKey('TTL', readers.int),
  type: defineWithKey<KeyType | 'none'>('TYPE', readers.string),
  unlink: defineWithKeys('UNLINK', readers.count),
};
