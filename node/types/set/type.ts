/** The descriptor of the set type. */
import { defineDataType } from '../../keyspace/data-type.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import { tableMemory } from '../../structures/member-table.ts';
import { setCodec } from './rdb.ts';
import { isIntset, type SetLimits } from './set.ts';

export const setType = defineDataType({
  name: 'set',
  aclCategory: 'set',
  encodings: [
    { name: (set) => (isIntset(set) ? 'intset' : 'listpack') },
    { name: 'hashtable', memory: tableMemory, hasMemberIndex: true },
  ],
  rdb: setCodec,
});

export function getSetLimits({ types }: Keyspace): SetLimits {
  return types.getSettings(setType);
}
