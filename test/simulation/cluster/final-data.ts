/** Reads the data of a cluster that no client writes to any more, and checks that all copies agree. */
import { isDeepStrictEqual } from 'node:util';
import { ReplyError } from '../../../node/protocol/errors.ts';
import type { Reply } from '../../../node/protocol/reply-parser.ts';
import { listDataShards, listMembers } from './cluster-state.ts';
import { buildReadCommands, type KeyGroup } from './key-groups.ts';
import type { Machine } from './machine.ts';
import { includesSlot } from './record-monitor.ts';
import type { SimulatedCluster } from './simulated-cluster.ts';
import { checkInvariant } from './violation.ts';
import type { WorkloadOptions } from './workload.ts';

const CONVERGENCE_TIMEOUT_MS = 10_000;
const UNORDERED_PARTS = ['hash', 'set', 'randomSet', 'large'];

export interface GroupData {
  readonly register: string | null;
  readonly list: string[];
  readonly journal: string[];
  readonly counter: string | null;
  readonly hash: string[];
  readonly set: string[];
  readonly sortedSet: string[];
  readonly stream: [entryId: string, fields: string[]][];
  readonly filler: (string | null)[];
  readonly large: string[];
}

/** The data of a group, and the number of keys on the node. Undefined if the node does not serve it. */
async function readGroup(cluster: SimulatedCluster, machine: Machine, group: KeyGroup, fillerCount: number) {
  const commands = { ...buildReadCommands(group, fillerCount), keyCount: ['DBSIZE'] };
  const replies = await cluster.sendBatch(machine, [['READONLY'], ...Object.values(commands)]);
  if (replies === undefined || replies.some((reply) => reply instanceof ReplyError)) return undefined;
  const parts = Object.keys(commands).map((name, index): [string, Reply] => {
    const reply = replies[index + 1];
    return [name, UNORDERED_PARTS.includes(name) ? (reply as string[]).sort() : reply];
  });
  return Object.fromEntries(parts);
}

/** Resolves to the data of `group` once all members of its shard return the same. */
export async function readConvergedData(
  cluster: SimulatedCluster,
  group: KeyGroup,
  { fillerCount }: WorkloadOptions,
): Promise<GroupData> {
  let copies: Awaited<ReturnType<typeof readGroup>>[] = [];
  const findDifference = () =>
    Object.keys(copies[0] ?? {}).find((name) =>
      copies.some((copy) => !isDeepStrictEqual(copy?.[name], copies[0]?.[name])),
    );
  const hasConverged = async () => {
    const shard = listDataShards(cluster).find(({ slots }) => includesSlot(slots, group.slot));
    const members = shard ? listMembers(cluster, shard) : [];
    copies = await Promise.all(members.map((machine) => readGroup(cluster, machine, group, fillerCount)));
    return copies[0] !== undefined && findDifference() === undefined;
  };
  await cluster.scheduler.waitUntil(hasConverged, CONVERGENCE_TIMEOUT_MS, 250);
  checkInvariant(copies.length > 0 && !copies.includes(undefined), 'liveness', `A node does not serve ${group.tag}`);
  checkInvariant(!findDifference(), 'divergence', `The copies of ${group.tag} differ in their ${findDifference()}`);
  return copies[0] as unknown as GroupData;
}
