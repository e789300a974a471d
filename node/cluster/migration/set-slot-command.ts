/** CLUSTER SETSLOT: opens and closes a slot for a key-by-key migration. */

import type { Call } from '../../execution/call.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { MAX_TIMER_MS } from '../../protocol/timers.ts';
import {
  ADMIN_FLAGS,
  type ClusterCommandSpec,
  parseSlotArg,
  rejectIfCrossSlotAllowed,
  replyAfter,
} from '../command-spec.ts';
import type { ShardRecord, SlotMigration } from '../protocol/topology/records.ts';
import { claimsAll, toSlotRanges } from '../protocol/topology/slot-ranges.ts';
import { runShardOperation } from '../shard-operations.ts';
import { closeSlot, openSlot } from './open-slots.ts';
import { claimWithNewEpoch } from './record-changes.ts';
import { findMigration, findOpenKeyMigration } from './record-queries.ts';
import type { MigrationNode } from './slot-migrations.ts';
import { claimFreeSlots, requestSlot } from './slot-ownership.ts';

const BAD_ACTION = new ReplyError('ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP');
const DEFAULT_TIMEOUT_MS = 5000;

function parseShardArg({ view }: MigrationNode, { args }: Call, unknownNodeMessage: string): ShardRecord {
  const id = args.getExcerpt(4);
  const shard = view.getNodeShard(id);
  if (!shard) throw new ReplyError(`ERR ${unknownNodeMessage} ${id}`);
  if (shard.primary !== id) throw new ReplyError('ERR Target node is not a master');
  return shard;
}

/** Returns true if `slot` passes to the shard of the node in `args` once it is empty. See `releaseOwnSlots`. */
function isHandingOver({ view }: MigrationNode, { args }: Call, slot: number): boolean {
  const migration = findOpenKeyMigration(view.myShard, slot);
  return (
    migration?.side === 'source' &&
    migration.stage === 'closing' &&
    view.getPrimary(migration.peer)?.id === args.getExcerpt(4)
  );
}

function handleOpenSlot(call: Call, cluster: MigrationNode, slot: number, side: SlotMigration['side']): void {
  const { myShard, slotMap } = cluster.view;
  const isOwner = slotMap.getOwnerId(slot) === myShard.id;
  if (side === 'target' && isHandingOver(cluster, call, slot)) return call.reply.ok();
  if (side === 'source' && !isOwner) throw new ReplyError(`ERR I'm not the owner of hash slot ${slot}`);
  if (side === 'target' && isOwner) throw new ReplyError(`ERR I'm already the owner of hash slot ${slot}`);
  const peer = parseShardArg(cluster, call, "I don't know about node");
  if (peer === myShard) throw new ReplyError('ERR Target node is myself');
  runShardOperation(call, cluster, () => openSlot(cluster, slot, side, 'open', peer));
}

/** Runs this node's side of SETSLOT NODE. Resolves to a status reply if `slot` stays open on this node. */
async function startAssignment(
  cluster: MigrationNode,
  slot: number,
  newOwner: ShardRecord,
): Promise<string | undefined> {
  const { view } = cluster;
  const ranges = toSlotRanges([slot]);
  const owner = view.getOwner(slot);
  const [isOwner, isNewOwner] = [owner === view.myShard, newOwner === view.myShard];
  if (isOwner && !isNewOwner) await openSlot(cluster, slot, 'source', 'closing', newOwner);
  else if (!isNewOwner) return closeSlot(cluster, slot);
  else if (!owner) await claimFreeSlots(cluster, [slot], claimWithNewEpoch(ranges, view.currentEpoch));
  else if (!isOwner) await requestSlot(cluster, slot, owner);
  // An import that the source has just handed over must not be closed before it is adopted.
  else if (claimsAll(owner, ranges)) return closeSlot(cluster, slot);
  return undefined;
}

function handleAssignSlot(call: Call, cluster: MigrationNode, slot: number, timeoutMs: number): void {
  const { view } = cluster;
  const ranges = toSlotRanges([slot]);
  const newOwner = parseShardArg(cluster, call, 'Unknown node');
  if (view.getOwner(slot) === view.myShard && newOwner !== view.myShard && !cluster.migrations.store.isEmpty(ranges)) {
    if (isHandingOver(cluster, call, slot)) return call.reply.ok();
    throw new ReplyError(
      `ERR Can't assign hashslot ${slot} to a different node while I still hold keys for this hash slot.`,
    );
  }
  replyAfter(call, async () => {
    const openStatus = await startAssignment(cluster, slot, newOwner);
    const isDone = () => {
      const shard = view.getOwner(slot);
      const isClosed = findMigration(view.myShard, ranges)?.kind !== 'keys';
      return shard?.id === newOwner.id && claimsAll(shard, ranges) && (isClosed || openStatus !== undefined);
    };
    if (await cluster.waitUntil(isDone, timeoutMs)) return openStatus;
    throw new ReplyError(
      `ERR Slot ${slot} has not changed owner. Its owner hands it over once it holds no keys of it, and it or the new owner has received this command.`,
    );
  });
}

export const setSlotCommand: ClusterCommandSpec<MigrationNode> = {
  name: 'SETSLOT',
  summary: 'Opens a slot for a key-by-key migration, closes it, or assigns it to a node.',
  syntax: 'slot IMPORTING node-id | MIGRATING node-id | NODE node-id | STABLE [TIMEOUT milliseconds]',
  arity: -4,
  flags: ADMIN_FLAGS,
  run(call, cluster) {
    const { args } = call;
    if (!cluster.view.isPrimary) throw new ReplyError('ERR Please use SETSLOT only with masters.');
    const slot = parseSlotArg(args, 2);
    const end = args.is(3, 'STABLE') ? 4 : 5;
    const hasTimeout = args.count === end + 2 && args.is(end, 'TIMEOUT');
    if (args.count !== end && !hasTimeout) throw BAD_ACTION;
    const timeoutMs = hasTimeout
      ? args.getInt(end + 1, new ReplyError('ERR timeout is not an integer or out of range'))
      : DEFAULT_TIMEOUT_MS;
    if (timeoutMs < 0) throw new ReplyError('ERR timeout is negative');
    if (!args.is(3, 'STABLE')) rejectIfCrossSlotAllowed(call);

    if (args.is(3, 'STABLE')) runShardOperation(call, cluster, () => closeSlot(cluster, slot));
    else if (args.is(3, 'MIGRATING')) handleOpenSlot(call, cluster, slot, 'source');
    else if (args.is(3, 'IMPORTING')) handleOpenSlot(call, cluster, slot, 'target');
    else if (args.is(3, 'NODE'))
      handleAssignSlot(call, cluster, slot, Math.min(timeoutMs || MAX_TIMER_MS, MAX_TIMER_MS));
    else throw BAD_ACTION;
  },
};
