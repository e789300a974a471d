/** The methods for strings. */

import {
  createOptionsEncoder,
  defineCommand,
  definePositional,
  defineWithKey,
  defineWithKeys,
  type Entries,
  EXPIRY,
  encodeFlag,
  encodeGetExOptions,
  encodeNumber,
  encodeValue,
  flattenEntries,
  IF_EXISTS,
  type InferOptions,
  type Integer,
  type Key,
  requireSafeInteger,
  type Value,
} from './define.ts';
import * as readers from './replies.ts';

const EXPIRY_OR_KEEP = { ...EXPIRY, keepTtl: encodeFlag };
const encodeSetOptions = createOptionsEncoder({ ...IF_EXISTS, ifEq: encodeValue, ...EXPIRY_OR_KEEP });
const encodeMsetOptions = createOptionsEncoder({ ...IF_EXISTS, ...EXPIRY_OR_KEEP });
const encodeLcsOptions = createOptionsEncoder({ minMatchLen: encodeNumber });
const defineWithValue = definePositional<[key: Key, value: Value]>();
const defineWithRange = definePositional<[key: Key, start: number, end: number]>();
const span = readers.tuple({ start: readers.count, end: readers.count });
const defineIncrement = (name: string) =>
  defineCommand((key: Key, by: Integer) => [name, key, requireSafeInteger(by)], readers.int);

export type SetOptions = InferOptions<typeof encodeSetOptions>;

export const strings = {
  append: defineWithValue('APPEND', readers.count),
  decr: defineWithKey('DECR', readers.int),
  decrby: defineIncrement('DECRBY'),
  delifeq: defineWithValue('DELIFEQ', readers.boolean),
  get: defineCommand((key: Key) => ['GET', key], readers.nullableText),
  getdel: defineWithKey('GETDEL', readers.nullableText),
  getex: defineCommand(
    (key: Key, options?: InferOptions<typeof encodeGetExOptions>) => ['GETEX', key, ...encodeGetExOptions(options)],
    readers.nullableText,
  ),
  getrange: defineWithRange('GETRANGE', readers.text),
  getset: defineWithValue('GETSET', readers.nullableText),
  incr: defineWithKey('INCR', readers.int),
  incrby: defineIncrement('INCRBY'),
  incrbyfloat: definePositional<[key: Key, by: number | string]>()('INCRBYFLOAT', readers.double),
  lcs: definePositional<[a: Key, b: Key]>()('LCS', readers.text),
  lcsLen: defineCommand((a: Key, b: Key) => ['LCS', a, b, 'LEN'], readers.count),
  lcsIdx: defineCommand(
    (a: Key, b: Key, options?: InferOptions<typeof encodeLcsOptions>) => [
      'LCS',
      a,
      b,
      'IDX',
      'WITHMATCHLEN',
      ...encodeLcsOptions(options),
    ],
    readers.fields({
      matches: readers.list(readers.tuple({ a: span, b: span, len: readers.count })),
      len: readers.count,
    }),
  ),
  mget: defineWithKeys('MGET', readers.list(readers.nullableText)),
  mset: defineCommand((entries: Entries) => ['MSET', ...flattenEntries(entries)], readers.ok),
  msetex: defineCommand((entries: Entries, options?: InferOptions<typeof encodeMsetOptions>) => {
    const args = flattenEntries(entries);
    return ['MSETEX', args.length / 2, ...args, ...encodeMsetOptions(options)];
  }, readers.boolean),
  msetnx: defineCommand((entries: Entries) => ['MSETNX', ...flattenEntries(entries)], readers.boolean),
  psetex: definePositional<[key: Key, ttlMs: Integer, value: Value]>()('PSETEX', readers.ok),
  /** Returns null if `nx`, `xx` or `ifEq` prevented the write. */
  set: defineCommand(
    (key: Key, value: Value, options?: SetOptions) =>
      options === undefined ? ['SET', key, value] : ['SET', key, value, ...encodeSetOptions(options)],
    readers.nullable(readers.ok),
  ),
  /** SET with GET. Returns the previous value. */
  setGet: defineCommand(
    (key: Key, value: Value, options?: SetOptions) => ['SET', key, value, 'GET', ...encodeSetOptions(options)],
    readers.nullableText,
  ),
  setex: definePositional<[key: Key, ttlSeconds: Integer, value: Value]>()('SETEX', readers.ok),
  setnx: defineWithValue('SETNX', readers.boolean),
  setrange: definePositional<[key: Key, offset: number, value: Value]>()('SETRANGE', readers.count),
  strlen: defineWithKey('STRLEN', readers.count),
  substr: defineWithRange('SUBSTR', readers.text),
};
