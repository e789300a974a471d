/** Types and helpers that the cluster commands share. */

import type { Call } from '../execution/call.ts';
import type { CommandFlag, CommandSpec } from '../execution/command.ts';
import type { Args } from '../protocol/args.ts';
import { ReplyError } from '../protocol/errors.ts';
import { SLOT_COUNT } from '../protocol/slot.ts';
import type { ClusterNode } from './cluster-node.ts';
import type { ClusterStateMachine } from './protocol/state-machine.ts';
import type { NodeRecord } from './protocol/topology/records.ts';

/** A command whose handler runs only in a cluster. */
export interface ClusterCommandSpec<Node extends ClusterNode = ClusterNode> extends Omit<CommandSpec, 'run'> {
  run(call: Call, cluster: Node): void;
}

export const ADMIN_FLAGS: readonly CommandFlag[] = ['admin', 'stale', 'no_async_loading'];
export const NONDETERMINISTIC_OUTPUT = ['nondeterministic_output'];

const BAD_SLOT = new ReplyError('ERR Invalid or out of range slot');
const CANNOT_WAIT = new ReplyError(
  'ERR This command waits for the disk, so it cannot run in a transaction or a script',
);

/** A client that is blocked on keys of two slots could otherwise write to a slot that has migrated. */
export function rejectIfCrossSlotAllowed({ keyspace }: Call): void {
  if (!keyspace.allowsCrossSlot) return;
  throw new ReplyError(
    'ERR Slots cannot leave a node that has cluster-allow-cross-slot. Restart it without that first.',
  );
}

/** Starts `work` and replies when it resolves: with its result if that is a string, otherwise with `status`. */
export function replyAfter({ client, reply, canSuspend }: Call, work: () => Promise<unknown>, status = 'OK'): void {
  if (!canSuspend) throw CANNOT_WAIT;
  client.waitFor(work(), (result) => reply.status(typeof result === 'string' ? result : status));
}

/** Passes a validated input to the state machine, and replies once the result is on disk. */
export function applyInputAndReply(
  call: Call,
  cluster: ClusterNode,
  apply: (stateMachine: ClusterStateMachine) => void,
): void {
  replyAfter(call, () => cluster.applyInput(apply));
}

export function parseNodeArg({ view }: ClusterNode, args: Args, index: number): NodeRecord {
  const node = view.nodes.get(args.getExcerpt(index));
  // A node's role is unknown until the record of its shard has arrived too.
  if (node && view.shards.has(node.shardId)) return node;
  throw new ReplyError(`ERR Unknown node ${args.getExcerpt(index)}`);
}

/** Returns the error for a subcommand that got more arguments than its syntax allows. */
export function createArgumentCountError(args: Args): ReplyError {
  return new ReplyError(
    `ERR unknown subcommand or wrong number of arguments for '${args.getExcerpt(1)}'. Try CLUSTER HELP.`,
  );
}

export function parseSlotArg(args: Args, index: number): number {
  return args.getIntInRange(index, 0, SLOT_COUNT - 1, BAD_SLOT);
}
