/** The report of `slotkeep status`. */
import { SLOT_COUNT } from '../../node/protocol/slot.ts';
import { formatSlots, toRanges } from '../../node/protocol/slot-ranges.ts';
import { escapeLines } from '../terminal/escape.ts';
import { formatSize } from '../terminal/quantities.ts';
import { formatTable } from '../terminal/table.ts';
import type { Admin } from './admin.ts';
import { listShardNodes, type Shard, type SnapshotNode } from './cluster-snapshot.ts';
import { discoverCluster } from './discovery.ts';
import { describeOutage, describeUnownedKeys, getShardState } from './health.ts';
import { countKeys, findOwnLine } from './node-info.ts';
import { parseSlotRanges } from './slot-plan.ts';

export const EXIT_CODES = { ok: 0, down: 1, degraded: 2 } as const;

/** Returns the values of the INFO fields `<prefix>0`, `<prefix>1` and so on. */
function getListFields({ info }: SnapshotNode, prefix: string): string[] {
  return Object.entries(info ?? {}).flatMap(([name, value]) => (name.startsWith(prefix) ? value : []));
}

function describeQuarantines(node: SnapshotNode): string[] {
  return getListFields(node, 'storage_quarantine').map(
    (path) =>
      `${node.address} holds committed writes that the shard no longer has, in ${path}. ` +
      'Read reason.txt there, recover what you need, and remove that directory.',
  );
}

function describeNode(node: SnapshotNode, { primary }: Shard) {
  const { id, address, info } = node;
  const offsets = [primary.info?.master_repl_offset, info?.slave_repl_offset].map(Number);
  // The offsets are read at different times, so their difference can be negative.
  const lagBytes = Math.max(0, offsets[0] - offsets[1]);
  return {
    id,
    address,
    role: node.primaryId ? 'replica' : 'primary',
    state: getShardState(node),
    keys: info && countKeys(info),
    memoryBytes: info && Number(info.used_memory),
    lagBytes: node === primary || Number.isNaN(lagBytes) ? undefined : lagBytes,
  };
}

function describeNodeProblem(node: SnapshotNode): string | undefined {
  const { id, address, info, error } = node;
  if (!info) return `${error} Start it again, or if it is permanently lost: slotkeep remove-node ${id.slice(0, 8)}`;
  const { cluster_shard_problem: problem, master_link_down_reason: reason } = info;
  if (problem) return `${address}: ${problem}`;
  if (getShardState(node) !== 'syncing') return undefined;
  return `${address} is catching up, and cannot take over yet.${reason ? ` Its link is down: ${reason}` : ''}`;
}

function listShardProblems(shard: Shard): string[] {
  const outage = shard.slots.length > 0 ? describeOutage(shard) : undefined;
  if (outage) return [`Not serving. ${outage}`];
  const problems = listShardNodes(shard).flatMap((node) => describeNodeProblem(node) ?? []);
  const unownedKeys = describeUnownedKeys(shard.primary);
  if (unownedKeys) problems.push(unownedKeys);
  else if (shard.slots.length === 0 && shard.primary.info)
    problems.push('It has no slots. slotkeep rebalance gives it some.');
  const openSlots = findOwnLine(shard.primary.view ?? [])?.slots.filter((field) => field.startsWith('[')) ?? [];
  if (openSlots.length > 0)
    problems.push('Slots are moving key by key. If no resharding tool is running, run redis-cli --cluster fix.');
  return problems;
}

export async function readStatus(admin: Admin) {
  const cluster = await discoverCluster(admin);
  const shards = cluster.shards.map((shard) => ({
    slots: toRanges(shard.slots),
    slotCount: shard.slots.length,
    isServing: describeOutage(shard) === undefined,
    problems: [...listShardProblems(shard), ...listShardNodes(shard).flatMap(describeQuarantines)],
    repairs: listShardNodes(shard).flatMap((node) =>
      getListFields(node, 'storage_repair').map((text) => `${node.address}: ${text}`),
    ),
    nodes: listShardNodes(shard).map((node) => describeNode(node, shard)),
  }));
  const ownedSlots = new Set(cluster.shards.flatMap(({ slots }) => slots));
  const unownedSlots = parseSlotRanges([`0-${SLOT_COUNT - 1}`]).filter((slot) => !ownedSlots.has(slot));
  const advice =
    ownedSlots.size === 0 ? 'slotkeep rebalance assigns them.' : 'Give them to a primary with CLUSTER ADDSLOTSRANGE.';
  const problems = unownedSlots.length > 0 ? [`No shard owns slots ${formatSlots(unownedSlots)}. ${advice}`] : [];
  const servedSlots = shards.reduce((count, { isServing, slotCount }) => count + (isServing ? slotCount : 0), 0);
  const isHealthy = shards.every((shard) => shard.problems.length === 0);
  const state: keyof typeof EXIT_CODES = servedSlots < SLOT_COUNT ? 'down' : isHealthy ? 'ok' : 'degraded';
  return { state, servedSlots, problems, shards };
}

export function formatStatus({ state, servedSlots, problems, shards }: Awaited<ReturnType<typeof readStatus>>): string {
  const rows = shards.flatMap(({ nodes, slots, slotCount }, index) =>
    nodes.map(({ id, address, role, state, keys, memoryBytes, lagBytes }, nodeIndex) => [
      nodeIndex === 0 ? String(index + 1) : '',
      address,
      id.slice(0, 8),
      role,
      state,
      keys?.toLocaleString('en') ?? '-',
      formatSize(memoryBytes),
      formatSize(lagBytes),
      nodeIndex === 0 && slotCount > 0
        ? `${slotCount} (${formatSlots(parseSlotRanges(slots.map((range) => range.join('-'))))})`
        : '',
    ]),
  );
  const nodes = shards.flatMap((shard) => shard.nodes);
  const upCount = nodes.filter((node) => node.state !== 'unreachable').length;
  const notes = [
    ...problems,
    ...shards.flatMap((shard, index) => shard.problems.map((text) => `Shard ${index + 1}: ${text}`)),
    ...shards.flatMap((shard, index) => shard.repairs.map((text) => `Shard ${index + 1}: Repaired on ${text}`)),
  ];
  return escapeLines(
    [
      `The cluster is ${state}: ${servedSlots} of ${SLOT_COUNT} slots are served, and ${upCount} of ${nodes.length} nodes are reachable.`,
      formatTable([['SHARD', 'NODE', 'ID', 'ROLE', 'STATE', 'KEYS', 'MEMORY', 'LAG', 'SLOTS'], ...rows]),
      ...(notes.length > 0 ? [notes.join('\n')] : []),
    ].join('\n\n'),
  );
}
