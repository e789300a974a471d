/** The methods for sets. */

import {
  defineInterCard,
  definePositional,
  defineScan,
  defineWithCount,
  defineWithDestination,
  defineWithKey,
  defineWithKeyAndValues,
  defineWithKeys,
  defineWithMember,
  type Key,
  type Value,
} from './define.ts';
import * as readers from './replies.ts';

export const sets = {
  sadd: defineWithKeyAndValues('SADD', readers.count),
  scard: defineWithKey('SCARD', readers.count),
  sdiff: defineWithKeys('SDIFF', readers.texts),
  sdiffstore: defineWithDestination('SDIFFSTORE', readers.count),
  sinter: defineWithKeys('SINTER', readers.texts),
  sintercard: defineInterCard('SINTERCARD', readers.count),
  sinterstore: defineWithDestination('SINTERSTORE', readers.count),
  sismember: defineWithMember('SISMEMBER', readers.boolean),
  smembers: defineWithKey('SMEMBERS', readers.texts),
  smismember: defineWithKeyAndValues('SMISMEMBER', readers.list(readers.boolean)),
  smove: definePositional<[source: Key, destination: Key, member: Value]>()('SMOVE', readers.boolean),
  spop: defineWithKey('SPOP', readers.nullableText),
  spopCount: defineWithCount('SPOP', readers.texts),
  srandmember: defineWithKey('SRANDMEMBER', readers.nullableText),
  srandmemberCount: defineWithCount('SRANDMEMBER', readers.texts),
  srem: defineWithKeyAndValues('SREM', readers.count),
  sscan: defineScan('SSCAN', readers.page(readers.texts)),
  sunion: defineWithKeys('SUNION', readers.texts),
  sunionstore: defineWithDestination('SUNIONSTORE', readers.count),
};
