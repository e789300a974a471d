/** Interprets the health fields that Slotkeep nodes report. */
import { formatSlots } from '../../node/protocol/slot-ranges.ts';
import { UserError } from '../terminal/user-error.ts';
import { listShardNodes, type Shard, type SnapshotNode } from './cluster-snapshot.ts';
import type { InfoFields } from './node-info.ts';
import { parseSlotRanges } from './slot-plan.ts';

/**
 * Release 0.1.0 reports no problem code. This maps each code that a tool needs to the text which that release reports.
 */
const RELEASE_0_1_PROBLEM_TEXTS = {
  'no-voter-quorum': 'voters are out of reach',
  'no-promotable-replica': 'no replica within reach has every acknowledged write',
};

/** Returns true if the CLUSTER INFO fields in `info` report the problem `code`. */
export function hasShardProblem(info: InfoFields, code: keyof typeof RELEASE_0_1_PROBLEM_TEXTS): boolean {
  const { cluster_shard_problem_code: reportedCode, cluster_shard_problem: text = '' } = info;
  return reportedCode === undefined ? text.includes(RELEASE_0_1_PROBLEM_TEXTS[code]) : reportedCode === code;
}

/** Returns the node's `cluster_shard_state`, or `unreachable`. */
export function getShardState(node: SnapshotNode | undefined): string {
  return node?.info?.cluster_shard_state ?? 'unreachable';
}

/** Describes the node's keys in slots that it does not own, and the fix. Returns undefined if there are none. */
export function describeUnownedKeys({ address, info }: SnapshotNode): string | undefined {
  const slots = parseSlotRanges(info?.cluster_unowned_key_slots?.split(',') ?? []);
  if (slots.length === 0) return undefined;
  return `${address} holds keys of slots that it does not own, so no client can reach them: ${formatSlots(slots)}. Give it those slots with CLUSTER ADDSLOTSRANGE, after CLUSTER DELSLOTSRANGE on their owner if they have one. If both hold keys of a slot, merge them with valkey-cli --cluster fix --cluster-search-multiple-owners.`;
}

/** Returns why the shard is not serving, as its nodes report it, or undefined if it is serving. */
export function describeOutage(shard: Shard): string | undefined {
  if (getShardState(shard.primary) === 'serving') return undefined;
  const nodes = listShardNodes(shard);
  const problem = nodes.map(({ info }) => info?.cluster_shard_problem).find(Boolean);
  if (problem) return problem;
  if (nodes.some(({ info }) => info)) {
    return 'Its primary is unreachable from here, but its replicas have not marked it as failed. Check the network and the primary.';
  }
  return `None of its nodes is reachable. Bring back ${nodes.map(({ address }) => address).join(' or ')}, with its files.`;
}

export function requireServing(shard: Shard): void {
  const outage = describeOutage(shard);
  if (outage) throw new UserError(`The shard of ${shard.primary.address} is not serving. ${outage}`);
}
