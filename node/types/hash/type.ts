/** The descriptor of the hash type. */
import { defineDataType } from '../../keyspace/data-type.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { PackedLimits } from '../../structures/packed.ts';
import { expiringPackedMemory, expiringTableMemory, plainTableMemory } from './field-expiry.ts';
import { fieldExpiry } from './lazy-expiry.ts';
import { hashCodec } from './rdb.ts';

export const hashType = defineDataType({
  name: 'hash',
  aclCategory: 'hash',
  // In the order of HashEncoding. As in Valkey, a hash with field expiry always reports `hashtable`.
  encodings: [
    { name: 'listpack' },
    { name: 'hashtable', memory: plainTableMemory, hasMemberIndex: true },
    { name: 'hashtable', memory: expiringTableMemory, memberExpiry: fieldExpiry, hasMemberIndex: true },
    { name: 'hashtable', memory: expiringPackedMemory, memberExpiry: fieldExpiry },
  ],
  rdb: hashCodec,
});

export function getHashLimits({ types }: Keyspace): PackedLimits {
  return types.getSettings(hashType);
}
