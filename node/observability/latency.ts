/** Feeds the command logs and the latency monitor, and reports times to INFO. */

import { type FeatureContext, TICK_MS } from '../execution/feature-context.ts';
import { Histogram } from '../execution/histogram.ts';
import { CommandLog } from './command-log.ts';
import { createLatencyCommand } from './latency-command.ts';
import { LatencyMonitor } from './latency-monitor.ts';
import { type CommandLogs, createLogCommands } from './log-commands.ts';
import {
  COMMANDLOG_LARGE_REPLY_MAX_LEN,
  COMMANDLOG_LARGE_REQUEST_MAX_LEN,
  COMMANDLOG_REPLY_LARGER_THAN,
  COMMANDLOG_REQUEST_LARGER_THAN,
  LATENCY_MONITOR_THRESHOLD,
  LATENCY_TRACKING,
  LATENCY_TRACKING_INFO_PERCENTILES,
  SLOWLOG_ENTRY_MAX_ARGC,
  SLOWLOG_ENTRY_MAX_STRING_LEN,
  SLOWLOG_LOG_SLOWER_THAN,
  SLOWLOG_MAX_LEN,
} from './settings.ts';

const THRESHOLD_SETTINGS = [
  SLOWLOG_LOG_SLOWER_THAN,
  SLOWLOG_MAX_LEN,
  COMMANDLOG_REQUEST_LARGER_THAN,
  COMMANDLOG_LARGE_REQUEST_MAX_LEN,
  COMMANDLOG_REPLY_LARGER_THAN,
  COMMANDLOG_LARGE_REPLY_MAX_LEN,
  LATENCY_MONITOR_THRESHOLD,
];

export function registerLatency(context: FeatureContext): void {
  const { budgets } = context.keyspace;
  const logs = {
    slow: new CommandLog(budgets),
    'large-request': new CommandLog(budgets),
    'large-reply': new CommandLog(budgets),
  };
  const monitor = new LatencyMonitor(context.platform.clock);
  observeCommands(context, logs, monitor);
  observeBackgroundLatency(context, monitor);
  observeCommitWaits(context, monitor);
  reportPercentiles(context);
  context.commands.add('server', [...createLogCommands(logs), createLatencyCommand(monitor, context.commands)]);
}

function observeCommands(
  { config, executor: { timer } }: FeatureContext,
  logs: CommandLogs,
  monitor: LatencyMonitor,
): void {
  const { slow, 'large-request': requests, 'large-reply': replies } = logs;
  const configure = () => {
    slow.configure(config.get(SLOWLOG_LOG_SLOWER_THAN).value, config.get(SLOWLOG_MAX_LEN).value);
    requests.configure(
      config.get(COMMANDLOG_REQUEST_LARGER_THAN).value,
      config.get(COMMANDLOG_LARGE_REQUEST_MAX_LEN).value,
    );
    replies.configure(config.get(COMMANDLOG_REPLY_LARGER_THAN).value, config.get(COMMANDLOG_LARGE_REPLY_MAX_LEN).value);
    monitor.thresholdMs = config.get(LATENCY_MONITOR_THRESHOLD).value || Number.POSITIVE_INFINITY;
    timer.setThresholds(
      Math.min(slow.threshold, monitor.thresholdMs * 1000),
      Math.min(requests.threshold, replies.threshold) - 1,
    );
  };
  config.watchAll(THRESHOLD_SETTINGS, configure);
  config.get(LATENCY_TRACKING).watch((isOn) => (timer.keepsHistograms = isOn));

  const limits = { maxArgs: 0, maxArgBytes: 0, maxTotalBytes: 64 * 1024 };
  config.get(SLOWLOG_ENTRY_MAX_ARGC).watch((count) => (limits.maxArgs = count));
  config.get(SLOWLOG_ENTRY_MAX_STRING_LEN).watch((sizeBytes) => (limits.maxArgBytes = sizeBytes));
  timer.onOutlier = (call, command, micros, replyBytes) => {
    const isFast = command.flags.has('fast');
    monitor.record(isFast ? 'fast-command' : 'command', micros / 1000);
    if (command.flags.has('skip_commandlog')) return;
    slow.record(call, command, micros, limits);
    // A script's requests and replies do not cross the network.
    if (call.isScripted) return;
    requests.record(call, command, call.args.rawSize, limits);
    replies.record(call, command, replyBytes, limits);
  };
}

function observeBackgroundLatency({ events, keyspace }: FeatureContext, monitor: LatencyMonitor): void {
  let lastTickAtMs: number | undefined;
  events.on('tick', () => {
    const nowMs = keyspace.platform.clock.readMonotonicMs();
    monitor.record('event-loop', nowMs - (lastTickAtMs ?? nowMs) - TICK_MS);
    lastTickAtMs = nowMs;
  });
  keyspace.background.onSlice = (durationMs) => monitor.record('housekeeping', durationMs);
}

function observeCommitWaits(context: FeatureContext, monitor: LatencyMonitor): void {
  const { commitTracker, events, info, keyspace } = context;
  let waits = new Histogram();
  commitTracker.onReplyDelay = (durationMs) => {
    waits.record(durationMs * 1000);
    monitor.record('commit-wait', durationMs);
  };
  events.on('resetStats', () => (waits = new Histogram()));
  info.add(
    'stats',
    () => ({
      commit_waits: waits.count,
      commit_wait_usec: Math.round(waits.totalMicros),
      commit_wait_percentiles_usec: formatPercentiles(context, waits),
      uncommitted_bytes: Math.max(0, keyspace.log.head - commitTracker.committedOffset),
    }),
    { counters: ['commit_waits', 'commit_wait_usec'] },
  );
}

function formatPercentiles({ config }: FeatureContext, histogram: Histogram): string {
  return config
    .get(LATENCY_TRACKING_INFO_PERCENTILES)
    .value.map((percent) => `p${percent}=${histogram.getPercentileMicros(Number(percent)).toFixed(3)}`)
    .join(',');
}

function reportPercentiles(context: FeatureContext): void {
  const { commands, config, info } = context;
  info.add('latencystats', () => {
    if (!config.get(LATENCY_TRACKING).value || config.get(LATENCY_TRACKING_INFO_PERCENTILES).value.length === 0)
      return {};
    return Object.fromEntries(
      [...commands.listAll()].flatMap(({ name, stats: { histogram } }) =>
        histogram === undefined ? [] : [[`latency_percentiles_usec_${name}`, formatPercentiles(context, histogram)]],
      ),
    );
  });
}
