/** The methods for hashes. */

import {
  createOptionsEncoder,
  defineCommand,
  definePositional,
  defineScan,
  defineWithCount,
  defineWithKey,
  defineWithKeyAndValues,
  type Entries,
  EXPIRY,
  encodeExpireOptions,
  encodeFlag,
  encodeGetExOptions,
  flattenEntries,
  IF_EXISTS,
  type InferOptions,
  type Integer,
  type Key,
  type Many,
  type OneOrMore,
  prefixWithCount,
  requireSafeInteger,
  type Value,
} from './define.ts';
import * as readers from './replies.ts';

const encodeSetExOptions = createOptionsEncoder({
  ...IF_EXISTS,
  fnx: encodeFlag,
  fxx: encodeFlag,
  ...EXPIRY,
  keepTtl: encodeFlag,
});
const defineWithField = definePositional<[key: Key, field: Value]>();
const entries = readers.pairs(readers.tuple({ field: readers.text, value: readers.text }));
const values = readers.list(readers.nullableText);
const encodeFields = (fields: OneOrMore<Value>) => ['FIELDS', ...prefixWithCount(fields)];

const defineWithFields = <T>(name: string, read: readers.Reader<T>) =>
  defineCommand((key: Key, ...fields: Many<Value>) => [name, key, ...encodeFields(fields.flat())], read);
const defineExpire = (name: string) =>
  defineCommand(
    (key: Key, time: Integer, fields: OneOrMore<Value>, options?: InferOptions<typeof encodeExpireOptions>) => [
      name,
      key,
      requireSafeInteger(time),
      ...encodeExpireOptions(options),
      ...encodeFields(fields),
    ],
    readers.list(readers.count),
  );

export const hashes = {
  hdel: defineWithKeyAndValues('HDEL', readers.count),
  hexists: defineWithField('HEXISTS', readers.boolean),
  hexpire: defineExpire('HEXPIRE'),
  hexpireat: defineExpire('HEXPIREAT'),
  hexpiretime: defineWithFields('HEXPIRETIME', readers.list(readers.int)),
  hget: defineWithField('HGET', readers.nullableText),
  hgetall: defineWithKey('HGETALL', readers.record(readers.text)),
  /** For binary field names, which cannot be the keys of an object. */
  hgetallEntries: defineWithKey('HGETALL', entries),
  hgetdel: defineWithFields('HGETDEL', values),
  hgetex: defineCommand(
    (key: Key, fields: OneOrMore<Value>, options?: InferOptions<typeof encodeGetExOptions>) => [
      'HGETEX',
      key,
      ...encodeGetExOptions(options),
      ...encodeFields(fields),
    ],
    values,
  ),
  hincrby: defineCommand(
    (key: Key, field: Value, by: Integer) => ['HINCRBY', key, field, requireSafeInteger(by)],
    readers.int,
  ),
  hincrbyfloat: definePositional<[key: Key, field: Value, by: number | string]>()('HINCRBYFLOAT', readers.double),
  hkeys: defineWithKey('HKEYS', readers.texts),
  hlen: defineWithKey('HLEN', readers.count),
  hmget: defineWithKeyAndValues('HMGET', values),
  hmset: defineCommand((key: Key, fields: Entries) => ['HMSET', key, ...flattenEntries(fields)], readers.ok),
  hpersist: defineWithFields('HPERSIST', readers.list(readers.count)),
  hpexpire: defineExpire('HPEXPIRE'),
  hpexpireat: defineExpire('HPEXPIREAT'),
  hpexpiretime: defineWithFields('HPEXPIRETIME', readers.list(readers.int)),
  hpttl: defineWithFields('HPTTL', readers.list(readers.int)),
  hrandfield: defineWithKey('HRANDFIELD', readers.nullableText),
  hrandfieldCount: defineWithCount('HRANDFIELD', readers.texts),
  hrandfieldWithValues: defineCommand((key: Key, count: number) => ['HRANDFIELD', key, count, 'WITHVALUES'], entries),
  hscan: defineScan('HSCAN', readers.page(entries)),
  hscanNoValues: defineScan('HSCAN', readers.page(readers.texts), 'NOVALUES'),
  hset: defineCommand(
    (key: Key, ...input: [fields: Entries] | [field: Value, value: Value]) => [
      'HSET',
      key,
      ...(input.length === 1 ? flattenEntries(input[0]) : input),
    ],
    readers.count,
  ),
  hsetex: defineCommand((key: Key, fields: Entries, options?: InferOptions<typeof encodeSetExOptions>) => {
    const args = flattenEntries(fields);
    return ['HSETEX', key, ...encodeSetExOptions(options), 'FIELDS', args.length / 2, ...args];
  }, readers.boolean),
  hsetnx: definePositional<[key: Key, field: Value, value: Value]>()('HSETNX', readers.boolean),
  hstrlen: defineWithField('HSTRLEN', readers.count),
  httl: defineWithFields('HTTL', readers.list(readers.int)),
  hvals: defineWithKey('HVALS', readers.texts),
};
