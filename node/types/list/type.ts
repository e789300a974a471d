/** The descriptor of the list type. */
import { defineDataType } from '../../keyspace/data-type.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { ListLimits } from './layout.ts';
import { blocksMemory } from './memory.ts';
import { listCodec } from './rdb.ts';

export const listType = defineDataType({
  name: 'list',
  aclCategory: 'list',
  encodings: [{ name: 'listpack' }, { name: 'quicklist', memory: blocksMemory }],
  rdb: listCodec,
});

export function getListLimits({ types }: Keyspace): ListLimits {
  return types.getSettings(listType);
}
