/** LATENCY. */

import { type Command, type CommandFlag, defineCommand } from '../execution/command.ts';
import type { CommandTable } from '../execution/command-table.ts';
import type { Histogram } from '../execution/histogram.ts';
import { ReplyError } from '../protocol/errors.ts';
import { writeTree } from '../protocol/reply-tree.ts';
import type { RespWriter } from '../protocol/resp-writer.ts';
import { type LatencyMonitor, renderGraph } from './latency-monitor.ts';

const flags: CommandFlag[] = ['admin', 'noscript', 'loading', 'stale'];
const tips = ['nondeterministic_output', 'request_policy:all_nodes', 'response_policy:special'];

/** The histogram may hold only sampled calls, so its counts are scaled to total `calls`. */
function writeBuckets(reply: RespWriter, histogram: Histogram, calls: number): void {
  const buckets = histogram.getCumulativeCounts();
  reply.map(buckets.length);
  for (const [micros, count] of buckets) {
    reply.integer(micros);
    reply.integer(Math.ceil((count / histogram.count) * calls));
  }
}

export function createLatencyCommand(monitor: LatencyMonitor, commands: CommandTable): Command {
  const { series } = monitor;
  return defineCommand({
    name: 'LATENCY',
    summary: 'Reports latency spikes.',
    arity: -2,
    subcommands: [
      {
        name: 'LATEST',
        summary:
          'Lists each event with the time and duration of its latest spike, and the maximum, sum and count of all.',
        arity: 2,
        flags,
        tips,
        run({ reply }) {
          const rows = [...series].map(([event, { samples, maxMs, totalMs, count }]) => {
            const { timestampSeconds, durationMs } = samples[samples.length - 1];
            return [event, timestampSeconds, durationMs, maxMs, totalMs, count];
          });
          writeTree(reply, rows);
        },
      },
      {
        name: 'HISTORY',
        summary: "Lists the times and durations of an event's spikes.",
        syntax: 'event',
        arity: 3,
        flags,
        tips,
        run({ args, reply }) {
          const samples = series.get(args.getExcerpt(2))?.samples ?? [];
          writeTree(
            reply,
            samples.map(({ timestampSeconds, durationMs }) => [timestampSeconds, durationMs]),
          );
        },
      },
      {
        name: 'GRAPH',
        summary: 'Draws the history of an event.',
        syntax: 'event',
        arity: 3,
        flags,
        tips,
        run({ args, keyspace, reply }) {
          const event = args.getExcerpt(2);
          const eventSeries = series.get(event);
          if (eventSeries === undefined) throw new ReplyError(`ERR No samples available for event '${event}'`);
          reply.verbatim(renderGraph(event, eventSeries, keyspace.unit.nowMs));
        },
      },
      {
        name: 'DOCTOR',
        summary: 'Summarizes the events, with advice.',
        arity: 2,
        flags,
        tips,
        run: ({ reply }) => reply.verbatim(monitor.diagnose()),
      },
      {
        name: 'RESET',
        summary: 'Clears these events, or all, and replies with the number cleared.',
        syntax: '[event ...]',
        arity: -2,
        flags,
        tips: ['request_policy:all_nodes', 'response_policy:agg_sum'],
        run({ args, reply }) {
          const events = args.count > 2 ? args.getTexts(2) : [...series.keys()];
          reply.integer(events.filter((event) => series.delete(event)).length);
        },
      },
      {
        name: 'HISTOGRAM',
        summary:
          'Replies with how many calls of these commands, or of all, ended within 1, 2, 4 and so on microseconds.',
        syntax: '[command ...]',
        arity: -2,
        flags,
        tips,
        run({ args, reply }) {
          const requestedNames = new Set(args.getTexts(2).map((name) => name.toLowerCase()));
          const reports = [...commands.listAll()].flatMap(({ name, parent, stats: { calls, histogram } }) => {
            const isRequested =
              requestedNames.size === 0 || requestedNames.has(name) || (parent && requestedNames.has(parent.name));
            if (!isRequested || histogram === undefined) return [];
            return [[name, { calls, histogram_usec: () => writeBuckets(reply, histogram, calls) }] as const];
          });
          writeTree(reply, Object.fromEntries(reports));
        },
      },
    ],
  });
}
