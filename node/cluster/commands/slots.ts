/** The CLUSTER subcommands that change the slots and the epoch of this node's shard. */

import type { Call } from '../../execution/call.ts';
import type { Args } from '../../protocol/args.ts';
import { createArityError, ReplyError } from '../../protocol/errors.ts';
import { SLOT_COUNT } from '../../protocol/slot.ts';
import { ADMIN_FLAGS, type ClusterCommandSpec, NONDETERMINISTIC_OUTPUT, parseSlotArg } from '../command-spec.ts';
import type { MigrationNode } from '../migration/slot-migrations.ts';
import { claimFreeSlots, createBusySlotError, releaseOwnSlots, requestSlot } from '../migration/slot-ownership.ts';
import { decideShardChange } from '../operations.ts';
import { claimSlots, releaseSlots, type ShardChange, setEpoch } from '../protocol/shard-changes.ts';
import { getReleasedSlots, runShardOperation } from '../shard-operations.ts';

/** Far enough below 2^53 that every later epoch is a safe integer too. */
const MAX_ASSIGNED_EPOCH = 2 ** 52;

const SLOT_LIST = { syntax: 'slot [slot ...]', arity: -3, flags: ADMIN_FLAGS };
const RANGE_LIST = { syntax: 'first last [first last ...]', arity: -4, flags: ADMIN_FLAGS };

/** Parses the arguments as single slots (`argsPerItem` 1) or as ranges (2). */
function parseSlotArgs(args: Args, argsPerItem: 1 | 2): number[] {
  if (args.count % argsPerItem !== 0) throw createArityError(`cluster|${args.getKeyword(1).toLowerCase()}`);
  const slots = new Set<number>();
  for (let index = 2; index < args.count; index += argsPerItem) {
    const first = parseSlotArg(args, index);
    const last = parseSlotArg(args, index + argsPerItem - 1);
    if (first > last) throw new ReplyError(`ERR start slot number ${first} is greater than end slot number ${last}`);
    for (let slot = first; slot <= last; slot++) {
      if (slots.has(slot)) throw new ReplyError(`ERR Slot ${slot} specified multiple times`);
      slots.add(slot);
    }
  }
  return [...slots];
}

function changeShard(call: Call, cluster: MigrationNode, change: ShardChange, status = 'OK'): void {
  runShardOperation(call, cluster, () => decideShardChange(cluster, change), status);
}

/** `--cluster fix` sends DELSLOTS and ADDSLOTS for one slot in a transaction, even if another shard owns it. */
function handleAddSlots(call: Call, cluster: MigrationNode, slots: number[]): void {
  const { view } = cluster;
  const releasedSlots = getReleasedSlots(call.client);
  const owner = slots.length === 1 && releasedSlots?.has(slots[0]) ? view.getOwner(slots[0]) : undefined;
  if (owner && owner !== view.myShard) {
    if (view.getPrimary(owner.id)?.failed) {
      throw new ReplyError(
        `ERR The owner of slot ${slots[0]} is down. Bring it back, or remove it with CLUSTER FORGET.`,
      );
    }
    return runShardOperation(call, cluster, () => requestSlot(cluster, slots[0], owner));
  }
  const isRetained = (slot: number) => releasedSlots?.has(slot) && view.getOwner(slot) === view.myShard;
  const newSlots = slots.filter((slot) => !isRetained(slot));
  const busySlot = newSlots.find((slot) => view.getOwner(slot));
  if (busySlot !== undefined) throw createBusySlotError(busySlot);
  for (const slot of slots) releasedSlots?.delete(slot);
  const isInTransaction = !call.canSuspend;
  runShardOperation(call, cluster, async () => {
    if (newSlots.length > 0) await claimFreeSlots(cluster, newSlots, claimSlots(newSlots), isInTransaction);
  });
}

/** Releases only this shard's slots: another shard keeps its claim. */
function handleDelSlots(call: Call, cluster: MigrationNode, slots: number[]): void {
  const { view } = cluster;
  const unassignedSlot = slots.find((slot) => view.slotMap.getOwnerId(slot) === undefined);
  if (unassignedSlot !== undefined) throw new ReplyError(`ERR Slot ${unassignedSlot} is already unassigned`);
  let releasedSlots: Set<number> | undefined;
  runShardOperation(call, cluster, async () => {
    const ownSlots = slots.filter((slot) => (releasedSlots?.has(slot) ?? true) && view.getOwner(slot) === view.myShard);
    if (ownSlots.length > 0) await releaseOwnSlots(cluster, ownSlots);
  });
  releasedSlots = getReleasedSlots(call.client);
  for (const slot of slots) releasedSlots?.add(slot);
}

export const slotCommands: ClusterCommandSpec<MigrationNode>[] = [
  {
    ...SLOT_LIST,
    name: 'ADDSLOTS',
    summary: 'Claims free slots for the shard of this node.',
    run: (call, cluster) => handleAddSlots(call, cluster, parseSlotArgs(call.args, 1)),
  },
  {
    ...RANGE_LIST,
    name: 'ADDSLOTSRANGE',
    summary: 'Claims ranges of free slots for the shard of this node.',
    run: (call, cluster) => handleAddSlots(call, cluster, parseSlotArgs(call.args, 2)),
  },
  {
    ...SLOT_LIST,
    name: 'DELSLOTS',
    summary: 'Releases slots of this shard. Their keys stay, unserved.',
    run: (call, cluster) => handleDelSlots(call, cluster, parseSlotArgs(call.args, 1)),
  },
  {
    ...RANGE_LIST,
    name: 'DELSLOTSRANGE',
    summary: 'Releases ranges of slots. Their keys stay, unserved.',
    run: (call, cluster) => handleDelSlots(call, cluster, parseSlotArgs(call.args, 2)),
  },
  {
    name: 'FLUSHSLOTS',
    summary: 'Releases all slots of a node that holds no keys.',
    arity: 2,
    flags: ADMIN_FLAGS,
    run(call, cluster) {
      if (call.keyspace.keyCount > 0) throw new ReplyError('ERR DB must be empty to perform CLUSTER FLUSHSLOTS.');
      const slots = Array.from({ length: SLOT_COUNT }, (_, slot) => slot);
      if (cluster.view.isPrimary) changeShard(call, cluster, releaseSlots(slots));
      else call.reply.ok();
    },
  },
  {
    name: 'SET-CONFIG-EPOCH',
    summary: 'Sets the epoch of a node that has none and knows no other node.',
    syntax: 'epoch',
    arity: 3,
    flags: ADMIN_FLAGS,
    run(call, cluster) {
      const { view, stateMachine } = cluster;
      const epoch = call.args.getInt(2);
      if (epoch < 0 || epoch > MAX_ASSIGNED_EPOCH) {
        throw new ReplyError(`ERR Invalid config epoch specified: ${call.args.getText(2)}`);
      }
      if (view.nodes.size + stateMachine.listHandshakes().length > 1) {
        throw new ReplyError('ERR The user can assign a config epoch only when the node does not know any other node.');
      }
      if (view.myShard.epoch !== 0) throw new ReplyError('ERR Node config epoch is already non-zero');
      changeShard(call, cluster, setEpoch(epoch));
    },
  },
  {
    name: 'BUMPEPOCH',
    summary: 'Raises the epoch of this shard above all others.',
    arity: 2,
    flags: ADMIN_FLAGS,
    tips: NONDETERMINISTIC_OUTPUT,
    run(call, cluster) {
      const { myShard, shards, currentEpoch } = cluster.view;
      const hasEpochConflict = [...shards.values()].some((shard) => shard !== myShard && shard.epoch >= myShard.epoch);
      if (myShard.epoch > 0 && !hasEpochConflict) return call.reply.status(`STILL ${myShard.epoch}`);
      const epoch = currentEpoch + 1;
      changeShard(call, cluster, setEpoch(epoch), `BUMPED ${epoch}`);
    },
  },
];
