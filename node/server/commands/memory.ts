/** MEMORY, and the memory section of INFO. */
import { totalmem } from 'node:os';
import { type CommandSpec, defineCommand } from '../../execution/command.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import type { InfoFields } from '../../execution/info.ts';
import { MAXMEMORY, MAXMEMORY_POLICY } from '../../execution/keyspace-settings.ts';
import { getResidentBytes } from '../../memory/arenas.ts';
import { SYNTAX_ERROR } from '../../protocol/errors.ts';
import { toDoubleReply, writeTree } from '../../protocol/reply-tree.ts';
import type { Connections } from '../net/connections.ts';
import { getBufferBytes } from './client-report.ts';

const REPORT_TIPS = ['nondeterministic_output', 'request_policy:all_shards', 'response_policy:special'];
/** MEMORY DOCTOR reports nothing smaller than this. */
const DOCTOR_THRESHOLD_BYTES = 32 * 1024 * 1024;

type MemoryUsage = ReturnType<typeof takeSample>;

function takeSample({ keyspace }: FeatureContext, connections: Connections, peakBytes: number) {
  const { residentBytes: rss, heapUsedBytes: heapUsed } = keyspace.platform.host.readMemoryUsage();
  const bufferBytes = connections.all.values().reduce((sum, connection) => sum + getBufferBytes(connection), 0);
  const usedBytes = keyspace.usedBytes + bufferBytes;
  return {
    usedBytes,
    allocatedBytes: keyspace.usedBytes - keyspace.budgets.usedBytes,
    keyCount: keyspace.keyCount,
    bufferBytes,
    clientBytes: bufferBytes + keyspace.budgets.clientState.usedBytes,
    peakBytes: Math.max(peakBytes, usedBytes),
    rssBytes: rss,
    runtimeBytes: heapUsed,
    arenaBytes: getResidentBytes(),
    logBytes: keyspace.log.sizeBytes,
  };
}

/** Formats a size as Redis does: `512B`, `1.50M`. */
function formatHumanSize(sizeBytes: number): string {
  const power = Math.floor(Math.log2(sizeBytes || 1) / 10);
  return power === 0 ? `${sizeBytes}B` : `${(sizeBytes / 1024 ** power).toFixed(2)}${'BKMGTP'[power]}`;
}

function withHumanSizes(sizes: Record<string, number>): InfoFields {
  return Object.assign(
    {},
    ...Object.entries(sizes).map(([name, sizeBytes]) => ({
      [name]: sizeBytes,
      [`${name}_human`]: formatHumanSize(sizeBytes),
    })),
  );
}

function diagnoseMemory({ allocatedBytes, arenaBytes, clientBytes }: MemoryUsage): string {
  const findings: string[] = [];
  if (arenaBytes - allocatedBytes > Math.max(DOCTOR_THRESHOLD_BYTES, allocatedBytes / 2)) {
    findings.push(
      `The arenas take ${formatHumanSize(arenaBytes)} for ${formatHumanSize(allocatedBytes)} of data. MEMORY PURGE compacts them.`,
    );
  }
  if (clientBytes > DOCTOR_THRESHOLD_BYTES) {
    findings.push(
      `Clients hold ${formatHumanSize(clientBytes)} of buffers, subscriptions and keys. See tot-mem in CLIENT LIST.`,
    );
  }
  return `${findings.join('\n') || 'Neither the arenas nor the buffers of clients take unusual memory.'}\n`;
}

const usage: CommandSpec = {
  name: 'USAGE',
  summary: 'Replies with the bytes that a key and its value take. SAMPLES is accepted and has no effect.',
  syntax: 'key [SAMPLES count]',
  arity: -3,
  flags: ['readonly'],
  keys: [{ first: 2, last: 2, flags: ['RO'] }],
  run({ args, db, reply }) {
    for (let i = 3; i < args.count; i += 2) {
      if (!args.is(i, 'SAMPLES') || i + 1 === args.count || args.getInt(i + 1) < 0) throw SYNTAX_ERROR;
    }
    const entry = db.peek(args, 2);
    if (entry === undefined) reply.null();
    else reply.integer(entry.totalBytes);
  },
};

export function registerMemory(context: FeatureContext, connections: Connections): void {
  const { commands, compactor, config, events, info, keyspace } = context;
  const startupBytes = keyspace.usedBytes - keyspace.budgets.usedBytes;
  let peakBytes = 0;
  const readUsage = () => {
    const sample = takeSample(context, connections, peakBytes);
    peakBytes = sample.peakBytes;
    return sample;
  };
  events.on('tick', () => (peakBytes = Math.max(peakBytes, keyspace.usedBytes)));

  info.add(
    'memory',
    () => {
      const sample = readUsage();
      const datasetBytes = sample.allocatedBytes - startupBytes;
      return {
        ...withHumanSizes({
          used_memory: sample.usedBytes,
          used_memory_rss: sample.rssBytes,
          used_memory_peak: sample.peakBytes,
          used_memory_runtime: sample.runtimeBytes,
          total_system_memory: totalmem(),
          maxmemory: config.get(MAXMEMORY).value,
        }),
        maxmemory_policy: config.get(MAXMEMORY_POLICY).value,
        used_memory_peak_perc: `${((sample.usedBytes * 100) / sample.peakBytes).toFixed(2)}%`,
        used_memory_startup: startupBytes,
        used_memory_dataset: datasetBytes,
        used_memory_dataset_perc: `${((datasetBytes * 100) / sample.usedBytes).toFixed(2)}%`,
        used_memory_overhead: sample.usedBytes - datasetBytes,
        // Evicting keys to compensate for buffers would grow the buffers, with notifications and invalidations.
        mem_not_counted_for_evict: sample.bufferBytes,
        allocator_allocated: sample.allocatedBytes,
        allocator_resident: sample.arenaBytes,
        mem_fragmentation_ratio: (sample.rssBytes / sample.usedBytes).toFixed(2),
        mem_fragmentation_bytes: sample.rssBytes - sample.usedBytes,
        mem_replication_backlog: sample.logBytes,
        mem_clients_normal: sample.clientBytes,
        mem_tracking_table: keyspace.budgets.trackingTable.usedBytes,
        mem_acl_users: keyspace.budgets.aclUsers.usedBytes,
        mem_allocator: 'slotkeep',
        active_defrag_running: Number(compactor.isRunning),
        lazyfree_pending_objects: keyspace.reclaimer.pendingKeys,
        lazyfreed_objects: keyspace.reclaimer.freedKeys,
      };
    },
    { counters: ['lazyfreed_objects'] },
  );

  const stats: CommandSpec = {
    name: 'STATS',
    summary: 'Breaks down the memory of the node.',
    arity: 2,
    tips: REPORT_TIPS,
    run({ reply }) {
      const sample = readUsage();
      const datasetBytes = sample.allocatedBytes - startupBytes;
      writeTree(reply, {
        'peak.allocated': sample.peakBytes,
        'total.allocated': sample.usedBytes,
        'startup.allocated': startupBytes,
        'runtime.allocated': sample.runtimeBytes,
        'replication.backlog': sample.logBytes,
        'clients.normal': sample.clientBytes,
        'keys.count': sample.keyCount,
        'keys.bytes-per-key': sample.keyCount && Math.round(datasetBytes / sample.keyCount),
        'dataset.bytes': datasetBytes,
        'dataset.percentage': toDoubleReply((datasetBytes * 100) / sample.usedBytes),
        'peak.percentage': toDoubleReply((sample.usedBytes * 100) / sample.peakBytes),
        'allocator.allocated': sample.allocatedBytes,
        'allocator.resident': sample.arenaBytes,
        fragmentation: toDoubleReply(sample.rssBytes / sample.usedBytes),
        'fragmentation.bytes': sample.rssBytes - sample.usedBytes,
      });
    },
  };
  const doctor: CommandSpec = {
    name: 'DOCTOR',
    summary: 'Reports unusual memory usage.',
    arity: 2,
    tips: REPORT_TIPS,
    run: ({ reply }) => reply.verbatim(diagnoseMemory(readUsage())),
  };
  const purge: CommandSpec = {
    name: 'PURGE',
    summary: 'Starts a compaction, which returns unused memory to the operating system.',
    arity: 2,
    flags: ['loading'],
    tips: ['request_policy:all_shards', 'response_policy:all_succeeded'],
    run({ reply }) {
      compactor.requestCycle();
      reply.ok();
    },
  };
  commands.add('server', [
    defineCommand({
      name: 'MEMORY',
      summary: 'Reports on memory.',
      arity: -2,
      subcommands: [usage, stats, doctor, purge],
    }),
  ]);
}
