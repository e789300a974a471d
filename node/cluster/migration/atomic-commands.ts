/** The CLUSTER subcommands that start, list and cancel atomic slot migrations. */
import type { Args } from '../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import type { RespWriter } from '../../protocol/resp-writer.ts';
import {
  ADMIN_FLAGS,
  type ClusterCommandSpec,
  parseSlotArg,
  rejectIfCrossSlotAllowed,
  replyAfter,
} from '../command-spec.ts';
import { decideShardChange } from '../operations.ts';
import { combineChanges } from '../protocol/shard-changes.ts';
import { createId, idSchema, type ShardRecord, type SlotRange } from '../protocol/topology/records.ts';
import { hasOverlap, includesSlot, listSlots, toSlotRanges } from '../protocol/topology/slot-ranges.ts';
import type { JournalEntry } from './journal.ts';
import { createKeysOnTargetError } from './open-slots.ts';
import { openMigration } from './record-changes.ts';
import { findMigration, findMigrationByName, isUndecided } from './record-queries.ts';
import type { MigrationNode } from './slot-migrations.ts';

const NOT_A_PRIMARY = new ReplyError('ERR Slot migration can only be used on primary nodes.');
const CANCEL_TIMEOUT_MS = 5000;
const TARGET_QUERY_TIMEOUT_MS = 1000;

function parseSlotRange(
  { view }: MigrationNode,
  args: Args,
  index: number,
  earlierRanges: readonly SlotRange[],
): SlotRange {
  if (index + 1 >= args.count) throw new ReplyError('ERR No end slot for final slot range');
  const [first, last] = [parseSlotArg(args, index), parseSlotArg(args, index + 1)];
  const range = { first, last };
  if (first > last) throw new ReplyError(`ERR Start slot number ${first} is greater than end slot number ${last}.`);
  const overlappingRange = earlierRanges.find((other) => hasOverlap([other], [range]));
  if (overlappingRange)
    throw new ReplyError(
      `ERR Slot range ${first}-${last} overlaps with previous range ${overlappingRange.first}-${overlappingRange.last}.`,
    );
  const unownedSlot = listSlots([range]).find((slot) => view.slotMap.getOwnerId(slot) !== view.myShard.id);
  if (unownedSlot !== undefined) {
    throw new ReplyError(
      view.getOwner(unownedSlot)
        ? 'ERR Slots are not served by myself.'
        : `ERR Slot ${unownedSlot} has no node served.`,
    );
  }
  const migration = findMigration(view.myShard, [range]);
  if (!migration) return range;
  if (migration.kind === 'keys') throw new ReplyError('ERR Some slots are being manually migrated.');
  throw new ReplyError(
    `ERR I am already migrating slot ${listSlots([range]).find((slot) => includesSlot(migration.ranges, slot))}.`,
  );
}

function parseTargetShard({ view }: MigrationNode, args: Args, index: number): ShardRecord {
  const id = args.getExcerpt(index);
  if (!idSchema.safeParse(id).success) throw new ReplyError(`ERR Invalid node name: ${id}`);
  const shard = view.getNodeShard(id);
  if (!shard) throw new ReplyError(`ERR Unknown node name: ${id}`);
  if (id === view.myId) throw new ReplyError('ERR Target node can not be this node.');
  if (shard.primary !== id) throw new ReplyError('ERR Target node is not a primary.');
  return shard;
}

interface MigrationRequest {
  readonly ranges: SlotRange[];
  readonly target: ShardRecord;
}

function parseMigrationRequests(cluster: MigrationNode, args: Args): MigrationRequest[] {
  const requests: MigrationRequest[] = [];
  const allRanges: SlotRange[] = [];
  for (let index = 2; index < args.count; index += 2) {
    if (!args.is(index++, 'SLOTSRANGE')) throw SYNTAX_ERROR;
    const countBefore = allRanges.length;
    for (; index < args.count && !args.is(index, 'NODE'); index += 2)
      allRanges.push(parseSlotRange(cluster, args, index, allRanges));
    if (allRanges.length === countBefore || index + 1 >= args.count) throw SYNTAX_ERROR;
    requests.push({ ranges: allRanges.slice(countBefore), target: parseTargetShard(cluster, args, index + 1) });
  }
  return requests;
}

/**
 * Throws if the target already has keys in `ranges`. The target would reject the import anyway; this reports the reason
 * early, if the target responds.
 */
async function checkTargetIsEmpty(cluster: MigrationNode, { ranges, target }: MigrationRequest): Promise<void> {
  const report = await cluster.slotQueries
    .queryShard(target.id, toSlotRanges(listSlots(ranges)), TARGET_QUERY_TIMEOUT_MS)
    .catch(() => undefined);
  if (report?.keySlots.length) throw createKeysOnTargetError(report);
}

async function startMigrations(cluster: MigrationNode, requests: MigrationRequest[]): Promise<void> {
  await Promise.all(requests.map((request) => checkTargetIsEmpty(cluster, request)));
  const changes = requests.map(({ ranges, target }) =>
    openMigration({ name: createId(cluster.random), ranges, kind: 'atomic', side: 'source', stage: 'open' }, target),
  );
  await decideShardChange(cluster, combineChanges(changes));
}

function writeJournalEntry(reply: RespWriter, cluster: MigrationNode, entry: JournalEntry): void {
  const { migration, outcome, abortRequest } = entry;
  const transfer = cluster.migrations.coordinator?.transfers.get(migration.name);
  const isExport = migration.side === 'source';
  const toUnixSeconds = (atMs: number) => Math.floor(cluster.toUnixMs(atMs) / 1000);
  const stage = isUndecided(migration) ? (isExport ? (transfer?.state ?? 'waiting') : 'receiving') : migration.stage;
  const fields = Object.entries({
    name: migration.name,
    operation: isExport ? 'EXPORT' : 'IMPORT',
    slot_ranges: migration.ranges.map(({ first, last }) => `${first}-${last}`).join(' '),
    target_node: isExport ? entry.peerPrimary : entry.myPrimary,
    source_node: isExport ? entry.myPrimary : entry.peerPrimary,
    create_time: toUnixSeconds(entry.createdAtMs),
    last_update_time: toUnixSeconds(entry.updatedAtMs),
    last_ack_time: toUnixSeconds(entry.updatedAtMs),
    state: outcome ?? stage,
    message:
      outcome === 'failed' || outcome === 'cancelled'
        ? (abortRequest?.reason ?? 'The source has ended the migration')
        : '',
    cow_size: 0,
    remaining_repl_size: transfer?.unconfirmedBytes ?? 0,
  });
  reply.map(fields.length);
  for (const [name, value] of fields) {
    reply.bulkText(name);
    if (typeof value === 'number') reply.integer(value);
    else reply.bulkText(value);
  }
}

export const atomicMigrationCommands: ClusterCommandSpec<MigrationNode>[] = [
  {
    name: 'MIGRATESLOTS',
    summary: 'Starts to migrate slots of this shard, with their keys, to other primaries.',
    syntax: 'SLOTSRANGE first last [first last ...] NODE node-id [SLOTSRANGE ...]',
    arity: -4,
    flags: ADMIN_FLAGS,
    run(call, cluster) {
      if (!cluster.view.isPrimary) throw NOT_A_PRIMARY;
      rejectIfCrossSlotAllowed(call);
      const requests = parseMigrationRequests(cluster, call.args);
      replyAfter(call, () => startMigrations(cluster, requests));
    },
  },
  {
    name: 'GETSLOTMIGRATIONS',
    summary: 'Lists the atomic slot migrations to and from this shard, newest first.',
    arity: 2,
    flags: ADMIN_FLAGS,
    run({ reply }, cluster) {
      const entries = [...cluster.migrations.journal.entries.values()].reverse();
      reply.array(entries.length);
      for (const entry of entries) writeJournalEntry(reply, cluster, entry);
    },
  },
  {
    name: 'CANCELSLOTMIGRATIONS',
    summary: 'Cancels the atomic slot migrations out of this shard that have not been handed over.',
    arity: 2,
    flags: ADMIN_FLAGS,
    run(call, cluster) {
      const { view, migrations } = cluster;
      if (!view.isPrimary) throw NOT_A_PRIMARY;
      const exports = view.myShard.moves.filter(({ kind, side }) => kind === 'atomic' && side === 'source');
      if (exports.length === 0) throw new ReplyError('ERR No migrations ongoing');
      replyAfter(call, async () => {
        for (const { name } of exports)
          migrations.journal.requestAbort(name, 'cancelled', 'An operator cancelled the migration');
        const isDecided = () => exports.every(({ name }) => findMigrationByName(view.myShard, name)?.stage !== 'open');
        if (await cluster.waitUntil(isDecided, CANCEL_TIMEOUT_MS)) return;
        throw new ReplyError('ERR The voters of this shard have not decided. The migrations end once they have.');
      });
    },
  },
];
