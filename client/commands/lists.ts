/** The methods for lists. */

import {
  createOptionsEncoder,
  defineBlockingPop,
  defineCommand,
  defineMultiPops,
  definePositional,
  defineWithCount,
  defineWithKey,
  defineWithKeyAndValues,
  encodeNumber,
  type InferOptions,
  type Key,
  type Value,
} from './define.ts';
import * as readers from './replies.ts';

type End = 'LEFT' | 'RIGHT';

const encodeLposOptions = createOptionsEncoder({ rank: encodeNumber, maxLen: encodeNumber });
const popped = readers.nullable(readers.tuple({ key: readers.text, element: readers.text }));
const mpop = defineMultiPops<End, { key: readers.Text; elements: readers.Text[] } | null>(
  'LMPOP',
  readers.nullable(readers.tuple({ key: readers.text, elements: readers.texts })),
);
const defineWithRange = definePositional<[key: Key, start: number, stop: number]>();

export const lists = {
  blmove: definePositional<[source: Key, destination: Key, from: End, to: End, timeoutSeconds: number]>()(
    'BLMOVE',
    readers.nullableText,
  ),
  blmpop: mpop.blocking,
  blpop: defineBlockingPop('BLPOP', popped),
  brpop: defineBlockingPop('BRPOP', popped),
  brpoplpush: definePositional<[source: Key, destination: Key, timeoutSeconds: number]>()(
    'BRPOPLPUSH',
    readers.nullableText,
  ),
  lindex: definePositional<[key: Key, index: number]>()('LINDEX', readers.nullableText),
  linsert: definePositional<[key: Key, where: 'BEFORE' | 'AFTER', pivot: Value, element: Value]>()(
    'LINSERT',
    readers.count,
  ),
  llen: defineWithKey('LLEN', readers.count),
  lmove: definePositional<[source: Key, destination: Key, from: End, to: End]>()('LMOVE', readers.nullableText),
  lmpop: mpop.nonBlocking,
  lpop: defineWithKey('LPOP', readers.nullableText),
  lpopCount: defineWithCount('LPOP', readers.orEmpty(readers.texts)),
  lpos: defineCommand(
    (key: Key, element: Value, options?: InferOptions<typeof encodeLposOptions>) => [
      'LPOS',
      key,
      element,
      ...encodeLposOptions(options),
    ],
    readers.nullable(readers.count),
  ),
  lposCount: defineCommand(
    (key: Key, element: Value, count: number, options?: InferOptions<typeof encodeLposOptions>) => [
      'LPOS',
      key,
      element,
      'COUNT',
      count,
      ...encodeLposOptions(options),
    ],
    readers.list(readers.count),
  ),
  lpush: defineWithKeyAndValues('LPUSH', readers.count),
  lpushx: defineWithKeyAndValues('LPUSHX', readers.count),
  lrange: defineWithRange('LRANGE', readers.texts),
  lrem: definePositional<[key: Key, count: number, element: Value]>()('LREM', readers.count),
  lset: definePositional<[key: Key, index: number, element: Value]>()('LSET', readers.ok),
  ltrim: defineWithRange('LTRIM', readers.ok),
  rpop: defineWithKey('RPOP', readers.nullableText),
  rpopCount: defineWithCount('RPOP', readers.orEmpty(readers.texts)),
  rpoplpush: definePositional<[source: Key, destination: Key]>()('RPOPLPUSH', readers.nullableText),
  rpush: defineWithKeyAndValues('RPUSH', readers.count),
  rpushx: defineWithKeyAndValues('RPUSHX', readers.count),
};
