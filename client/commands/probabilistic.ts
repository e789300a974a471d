/** The methods for HyperLogLogs and Bloom filters. */

import {
  createOptionsEncoder,
  defineCommand,
  definePositional,
  defineWithDestination,
  defineWithKey,
  defineWithKeyAndValues,
  defineWithKeys,
  defineWithMember,
  encodeFlag,
  encodeNumber,
  type InferOptions,
  type Key,
  type OneOrMore,
  toArray,
  type Value,
} from './define.ts';
import * as readers from './replies.ts';

const GROWTH = { expansion: encodeNumber, nonScaling: encodeFlag };
const encodeReserveOptions = createOptionsEncoder(GROWTH);
const encodeInsertOptions = createOptionsEncoder({
  capacity: encodeNumber,
  error: encodeNumber,
  ...GROWTH,
  noCreate: encodeFlag,
});
const booleans = readers.list(readers.boolean);

export const probabilistic = {
  pfadd: defineWithKeyAndValues('PFADD', readers.boolean),
  pfcount: defineWithKeys('PFCOUNT', readers.count),
  pfmerge: defineWithDestination('PFMERGE', readers.ok),
  bfAdd: defineWithMember('BF.ADD', readers.boolean),
  bfCard: defineWithKey('BF.CARD', readers.count),
  bfExists: defineWithMember('BF.EXISTS', readers.boolean),
  bfInfo: defineWithKey(
    'BF.INFO',
    readers.fields({
      capacity: readers.count,
      size: readers.count,
      numberOfFilters: readers.count,
      numberOfItemsInserted: readers.count,
      expansionRate: readers.nullable(readers.count),
    }),
  ),
  bfInsert: defineCommand(
    (key: Key, items: OneOrMore<Value>, options?: InferOptions<typeof encodeInsertOptions>) => [
      'BF.INSERT',
      key,
      ...encodeInsertOptions(options),
      'ITEMS',
      ...toArray(items),
    ],
    booleans,
  ),
  bfLoadchunk: definePositional<[key: Key, cursor: number, chunk: Buffer]>()('BF.LOADCHUNK', readers.ok),
  bfMadd: defineWithKeyAndValues('BF.MADD', booleans),
  bfMexists: defineWithKeyAndValues('BF.MEXISTS', booleans),
  bfReserve: defineCommand(
    (key: Key, errorRate: number, capacity: number, options?: InferOptions<typeof encodeReserveOptions>) => [
      'BF.RESERVE',
      key,
      errorRate,
      capacity,
      ...encodeReserveOptions(options),
    ],
    readers.ok,
  ),
  bfScandump: {
    ...definePositional<[key: Key, cursor: number]>()(
      'BF.SCANDUMP',
      readers.tuple({ cursor: readers.count, chunk: readers.bytes }),
    ),
    isBinary: true,
  },
};
