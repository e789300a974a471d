/** Computes each node's metrics from two consecutive samples, and formats them as a table. */
import { countKeys, type InfoFields, parseInfoLists } from '../../admin/node-info.ts';
import { escapeLines } from '../../terminal/escape.ts';
import { formatCount, formatDuration, formatSize } from '../../terminal/quantities.ts';
import { formatTable } from '../../terminal/table.ts';
import type { Sample, SampledNode } from './sampler.ts';

const HEADINGS = ['NODE', 'ROLE', 'REQ/S', 'EXEC', 'PING', 'COMMIT', 'LAG', 'MEM', 'KEYS', 'CONNS'];

/** A field is undefined if it could not be measured. */
export interface NodeMetrics {
  address: string;
  role?: 'primary' | 'replica';
  error?: string;
  requestsPerSecond?: number;
  execMicros?: number;
  pingMicros?: number;
  commitMicros?: number;
  lagBytes?: number;
  memoryBytes?: number;
  keys?: number;
  connections?: number;
}

function readCounters(info: InfoFields) {
  // Excludes the commands that the sampler itself sends.
  const commandStats = parseInfoLists(info, /^cmdstat_(?!(info|ping|cluster\|nodes)$)/);
  const sumField = (name: string) => commandStats.reduce((total, stats) => total + Number(stats[name]), 0);
  return {
    calls: sumField('calls'),
    micros: sumField('usec'),
    waits: Number(info.commit_waits),
    waitMicros: Number(info.commit_wait_usec),
  };
}

function computeRates(current: SampledNode, previous: SampledNode | undefined): Partial<NodeMetrics> {
  if (!current.info || !previous?.info || previous.info.run_id !== current.info.run_id) return {};
  const [previousCounters, currentCounters] = [readCounters(previous.info), readCounters(current.info)];
  // CONFIG RESETSTAT ran between the samples.
  if (currentCounters.calls < previousCounters.calls) return {};
  const computeMean = (total: number, count: number) => (count > 0 ? total / count : undefined);
  const intervalMs = Number(current.sampledAtMs) - Number(previous.sampledAtMs);
  return {
    requestsPerSecond: ((currentCounters.calls - previousCounters.calls) * 1000) / intervalMs,
    execMicros: computeMean(
      currentCounters.micros - previousCounters.micros,
      currentCounters.calls - previousCounters.calls,
    ),
    commitMicros: computeMean(
      currentCounters.waitMicros - previousCounters.waitMicros,
      currentCounters.waits - previousCounters.waits,
    ),
  };
}

/** Takes both offsets from one INFO reply of the primary, so that they are from the same instant. */
function computeLagBytes(node: SampledNode, sample: Sample): number | undefined {
  const info = sample.getPrimary(node)?.info;
  if (info === undefined) return undefined;
  const replica = parseInfoLists(info, /^slave\d+$/).find(({ ip, port }) => `${ip}:${port}` === node.address);
  return replica && Number(info.master_repl_offset) - Number(replica.offset);
}

/** In the result each primary is followed by its replicas. */
export function computeMetrics(sample: Sample, previous: Sample): NodeMetrics[] {
  const getSortKey = (node: SampledNode) => {
    const primary = sample.getPrimary(node);
    return primary ? `${primary.address} ${node.address}` : `${node.address} `;
  };
  return sample.nodes
    .toSorted((a, b) => getSortKey(a).localeCompare(getSortKey(b), 'en', { numeric: true }))
    .map((node) => {
      const { address, info, error } = node;
      if (!info) return { address, error };
      const previousNode = previous.nodes.find((other) => other.address === address && other.info);
      return {
        address,
        role: info.role === 'master' ? 'primary' : 'replica',
        ...computeRates(node, previousNode),
        pingMicros: Number(node.pingMs) * 1000,
        lagBytes: computeLagBytes(node, sample),
        memoryBytes: Number(info.used_memory),
        keys: countKeys(info),
        connections: Number(info.connected_clients),
      };
    });
}

export function formatFrame(nodes: NodeMetrics[], time: Date): string {
  const primaries = nodes.filter(({ role }) => role === 'primary');
  const sumPrimaries = (field: 'requestsPerSecond' | 'keys') =>
    primaries.reduce((total, node) => total + (node[field] ?? 0), 0);
  const failedNodes = nodes.filter(({ error }) => error !== undefined);
  const rows = nodes.map((node) => [
    node.address,
    node.role ?? 'DOWN',
    formatCount(node.requestsPerSecond),
    ...[node.execMicros, node.pingMicros, node.commitMicros].map(formatDuration),
    ...[node.lagBytes, node.memoryBytes].map(formatSize),
    ...[node.keys, node.connections].map(formatCount),
  ]);
  const lines = [
    `${time.toTimeString().slice(0, 8)}  nodes up: ${nodes.length - failedNodes.length} of ${nodes.length}  ` +
      `primaries: ${formatCount(sumPrimaries('requestsPerSecond'))} requests/s, ${formatCount(sumPrimaries('keys'))} keys`,
    ...formatTable([HEADINGS, ...rows])
      .split('\n')
      .map((line) => line.trimStart()),
    ...failedNodes.map(({ address, error }) => `${address}: ${error}`),
  ];
  return escapeLines(lines.join('\n'));
}
