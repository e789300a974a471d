/** INFO, with the fields that belong to no other feature. */
import { arch, machine, release, type } from 'node:os';
import { AVAILABILITY_ZONE } from '../../cluster/settings.ts';
import { defineCommand } from '../../execution/command.ts';
import type { CommandTable } from '../../execution/command-table.ts';
import { type FeatureContext, TICK_MS } from '../../execution/feature-context.ts';
import { getServerMode, REDIS_VERSION, SERVER_NAME, VERSION } from '../../execution/identity.ts';
import type { InfoFields } from '../../execution/info.ts';
import { CLUSTER_ENABLED, PORT, TLS_PORT } from '../../execution/shared-settings.ts';
import { generateRandomHex } from '../../platform/random.ts';
import { NODE_VERSION } from '../../platform/system/host.ts';
import { MAXCLIENTS } from '../net/settings.ts';

const SECONDS_PER_DAY = 86_400;

export function registerInfo(context: FeatureContext): void {
  const { commands, config, info, stats } = context;
  const { clock, host, random } = context.platform;
  const runId = generateRandomHex(random, 20);
  const startedAtMs = clock.readMonotonicMs();
  const getUptimeSeconds = () => (clock.readMonotonicMs() - startedAtMs) / 1000;
  info.add('server', () => ({
    redis_version: REDIS_VERSION,
    server_name: SERVER_NAME,
    slotkeep_version: VERSION,
    redis_mode: getServerMode(config),
    server_mode: getServerMode(config),
    os: `${type()} ${release()} ${machine()}`,
    arch_bits: arch().includes('64') || arch() === 's390x' ? 64 : 32,
    node_version: NODE_VERSION,
    process_id: host.processId,
    run_id: runId,
    tcp_port: config.get(PORT).value || config.get(TLS_PORT).value,
    server_time_usec: clock.readWallMs() * 1000,
    uptime_in_seconds: Math.floor(getUptimeSeconds()),
    uptime_in_days: Math.floor(getUptimeSeconds() / SECONDS_PER_DAY),
    hz: 1000 / TICK_MS,
    io_threads_active: 0,
    executable: host.executablePath,
    config_file: config.file ?? '',
    availability_zone: config.get(AVAILABILITY_ZONE).value,
  }));
  info.add('clients', () => ({ connected_clients: context.clients.size, maxclients: config.get(MAXCLIENTS).value }));
  registerTrafficStats(context);
  info.add(
    'cpu',
    () => {
      const { systemMicros, userMicros } = host.readCpuUsage();
      return { used_cpu_sys: (systemMicros / 1e6).toFixed(6), used_cpu_user: (userMicros / 1e6).toFixed(6) };
    },
    { counters: 'all' },
  );
  info.add('commandstats', () => buildCommandStats(commands), { counters: 'all' });
  info.add(
    'errorstats',
    () =>
      Object.fromEntries(
        [...stats.errorsByCode].map(([code, count]) => [
          `errorstat_${code.replace(/[#:\r\n]/g, '_')}`,
          `count=${count}`,
        ]),
      ),
    { counters: 'all' },
  );
  info.add('cluster', () => ({ cluster_enabled: Number(config.get(CLUSTER_ENABLED).value) }));

  commands.add('server', [
    defineCommand({
      name: 'INFO',
      summary: 'Reports the state and the counters of the node.',
      syntax: '[section ...]',
      arity: -1,
      flags: ['loading', 'stale'],
      acl: ['dangerous'],
      tips: ['nondeterministic_output', 'request_policy:all_shards', 'response_policy:special'],
      run({ args, client: { reportedMode }, reply }) {
        const sections = args.getTexts(1).map((name) => name.toLowerCase());
        const text = info.render(sections, reportedMode && { redis_mode: reportedMode, server_mode: reportedMode });
        reply.verbatim(Buffer.from(text).toString('latin1'));
      },
    }),
  ]);
}

/** The instantaneous rates are those of the last complete second. */
function registerTrafficStats({ events, info, platform, stats }: FeatureContext): void {
  const { clock } = platform;
  const takeSample = () => ({ ...stats, atMs: clock.readMonotonicMs() });
  let earlier = takeSample();
  let later = earlier;
  const getRate = (counter: 'commands' | 'inputBytes' | 'outputBytes') =>
    Math.max(0, ((later[counter] - earlier[counter]) * 1000) / (later.atMs - earlier.atMs || 1));
  events.on('second', () => {
    [earlier, later] = [later, takeSample()];
  });
  info.add(
    'stats',
    () => ({
      total_connections_received: stats.connections,
      total_commands_processed: stats.commands,
      total_net_input_bytes: stats.inputBytes,
      total_net_output_bytes: stats.outputBytes,
      rejected_connections: stats.rejectedConnections,
      total_error_replies: stats.errorReplies,
      // A node never forks.
      total_forks: 0,
      total_reads_processed: stats.reads,
      total_writes_processed: stats.writes,
      client_query_buffer_limit_disconnections: stats.queryLimitDrops,
      client_output_buffer_limit_disconnections: stats.outputLimitDrops,
    }),
    { counters: 'all' },
  );
  info.add('stats', () => ({
    instantaneous_ops_per_sec: Math.round(getRate('commands')),
    instantaneous_input_kbps: (getRate('inputBytes') / 1024).toFixed(2),
    instantaneous_output_kbps: (getRate('outputBytes') / 1024).toFixed(2),
    latest_fork_usec: 0,
  }));
}

function buildCommandStats(commands: CommandTable): InfoFields {
  const fields: InfoFields = {};
  for (const { name, stats } of commands.listAll()) {
    const { calls, micros, rejectedCalls, failedCalls } = stats;
    if (calls + rejectedCalls + failedCalls === 0) continue;
    fields[`cmdstat_${name}`] =
      `calls=${calls},usec=${Math.round(micros)},usec_per_call=${(micros / (calls || 1)).toFixed(2)},` +
      `rejected_calls=${rejectedCalls},failed_calls=${failedCalls}`;
  }
  return fields;
}
