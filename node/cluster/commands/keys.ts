/** The CLUSTER subcommands that relate keys to slots. */

import type { Call } from '../../execution/call.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { SLOT_COUNT } from '../../protocol/slot.ts';
import { type ClusterCommandSpec, NONDETERMINISTIC_OUTPUT, parseSlotArg, replyAfter } from '../command-spec.ts';
import { deleteSlotKeys } from '../migration/keyspace-store.ts';
import type { MigrationNode } from '../migration/slot-migrations.ts';

async function flushSlot({ client, keyspace }: Call, cluster: MigrationNode, slot: number): Promise<void> {
  const isMigrating = () =>
    keyspace.hiddenSlots.has(slot) || cluster.migrations.getSlotAccess(slot)?.state === 'paused';
  for (const db of keyspace.databases) {
    const job = deleteSlotKeys(keyspace, db, slot, () => keyspace.expiryMode === 'remove' && !isMigrating());
    do await keyspace.background.waitForSlice();
    while (!keyspace.background.runSlice(job));
    if (db.store.getSlotSize(slot) > 0)
      throw new ReplyError('ERR Keys are left, since the slot is migrating or writes are paused');
  }
  client.requireLogHead();
}

export const keyCommands: ClusterCommandSpec<MigrationNode>[] = [
  {
    name: 'KEYSLOT',
    summary: 'Replies with the slot of a key.',
    syntax: 'key',
    arity: 3,
    flags: ['stale'],
    run: ({ args, reply }) => reply.integer(args.getSlot(2)),
  },
  {
    name: 'COUNTKEYSINSLOT',
    summary: 'Counts the keys that this node holds in a slot.',
    syntax: 'slot',
    arity: 3,
    flags: ['stale'],
    run({ args, client, db, keyspace, reply }) {
      const slot = args.getInt(2);
      if (slot < 0 || slot >= SLOT_COUNT) throw new ReplyError('ERR Invalid slot');
      keyspace.unit.requireLogHead();
      client.requiresLease = true;
      reply.integer(db.store.getSlotSize(slot));
    },
  },
  {
    name: 'FLUSHSLOT',
    summary: 'Deletes the keys that this node holds in a slot, in every database.',
    syntax: 'slot [ASYNC | SYNC]',
    arity: -3,
    flags: ['write', 'admin', 'no_async_loading'],
    acl: ['keyspace'],
    databaseArgs: 'all',
    run(call, cluster) {
      const { args } = call;
      const slot = parseSlotArg(args, 2);
      if (args.count > 4 || (args.count === 4 && !args.is(3, 'ASYNC') && !args.is(3, 'SYNC'))) throw SYNTAX_ERROR;
      replyAfter(call, () => flushSlot(call, cluster, slot));
    },
  },
  {
    name: 'GETKEYSINSLOT',
    summary: 'Lists keys that this node holds in a slot.',
    syntax: 'slot count',
    arity: 4,
    flags: ['stale'],
    tips: NONDETERMINISTIC_OUTPUT,
    run({ args, client, db: { store }, keyspace, reply }) {
      const slot = args.getInt(2);
      const limit = args.getInt(3);
      if (slot < 0 || slot >= SLOT_COUNT || limit < 0) throw new ReplyError('ERR Invalid slot or number of keys');
      keyspace.unit.requireLogHead();
      client.requiresLease = true;

      let remainingCount = Math.min(limit, store.getSlotSize(slot));
      reply.array(remainingCount);
      const entry = keyspace.acquireEntry();
      let cursor = 0;
      while (remainingCount > 0) {
        cursor = store.scanSlot(slot, cursor, remainingCount, (record) => {
          if (remainingCount-- > 0) reply.bulk(entry.open(record).buf, entry.keyStart, entry.keySize);
        });
      }
    },
  },
];
