/** The descriptor of the sorted set type. */
import { defineDataType } from '../../keyspace/data-type.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { PackedLimits } from '../../structures/packed.ts';
import { indexedMemory } from './indexed.ts';
import { sortedSetCodec } from './rdb.ts';

export const sortedSetType = defineDataType({
  name: 'zset',
  aclCategory: 'sortedset',
  encodings: [{ name: 'listpack' }, { name: 'skiplist', memory: indexedMemory, hasMemberIndex: true }],
  rdb: sortedSetCodec,
});

export function getSortedSetLimits({ types }: Keyspace): PackedLimits {
  return types.getSettings(sortedSetType);
}
