/** Limits the total memory of all clients to `maxmemory-clients`, and reports the largest buffers to INFO. */

import type { Client } from '../execution/client.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import { MAXMEMORY } from '../execution/keyspace-settings.ts';
import { resolveSizeBytes } from '../execution/settings/value-types.ts';
import { SYNTAX_ERROR } from '../protocol/errors.ts';
import { getClientMemoryBytes } from './commands/client-report.ts';
import type { Connections } from './net/connections.ts';
import { MAXMEMORY_CLIENTS } from './net/settings.ts';

/** A lower limit would close even the connection that tries to raise it. */
const MIN_LIMIT_BYTES = 128 * 1024;
const RECENT_SECONDS = 8;

function allowEviction(client: Client): void {
  client.isEvictable = true;
}

function evictClients({ config, logger, stats }: FeatureContext, connections: Connections): void {
  const limitBytes = resolveSizeBytes(config.get(MAXMEMORY_CLIENTS).value, config.get(MAXMEMORY).value);
  if (limitBytes === 0) return;
  const evictable = [...connections.all.values()].filter(
    ({ client }) => client.isEvictable && client.outputClass !== 'replica',
  );
  let excessBytes = evictable.reduce(
    (sum, connection) => sum + getClientMemoryBytes(connection),
    -Math.max(limitBytes, MIN_LIMIT_BYTES),
  );
  if (excessBytes <= 0) return;
  for (const connection of evictable.sort((a, b) => getClientMemoryBytes(b) - getClientMemoryBytes(a))) {
    if (excessBytes <= 0) return;
    excessBytes -= getClientMemoryBytes(connection);
    stats.evictedClients++;
    logger.warn(
      `Closed the connection of ${connection.address}: it used the most memory when all clients exceeded maxmemory-clients`,
    );
    connection.destroy();
  }
}

function reportLargestBuffers({ events, info }: FeatureContext, connections: Connections): void {
  const takeSample = () => {
    const largest = { inputBytes: 0, outputBytes: 0 };
    for (const { pendingInputBytes, pendingOutputBytes } of connections.all.values()) {
      largest.inputBytes = Math.max(largest.inputBytes, pendingInputBytes);
      largest.outputBytes = Math.max(largest.outputBytes, pendingOutputBytes);
    }
    return largest;
  };
  const recent = [takeSample()];
  events.on('second', () => {
    if (recent.push(takeSample()) > RECENT_SECONDS) recent.shift();
  });
  info.add('clients', () => {
    const samples = [...recent, takeSample()];
    return {
      client_recent_max_input_buffer: Math.max(...samples.map(({ inputBytes }) => inputBytes)),
      client_recent_max_output_buffer: Math.max(...samples.map(({ outputBytes }) => outputBytes)),
    };
  });
}

export function registerClientMemory(context: FeatureContext, connections: Connections): void {
  const { commands, events, info, stats } = context;
  events.on('tick', () => evictClients(context, connections));
  info.add('stats', () => ({ evicted_clients: stats.evictedClients }), { counters: 'all' });
  reportLargestBuffers(context, connections);
  commands.addSubcommands('CLIENT', [
    {
      name: 'NO-EVICT',
      summary: 'Sets whether this connection is exempt from `maxmemory-clients`.',
      syntax: 'ON | OFF',
      arity: 3,
      flags: ['admin', 'noscript', 'loading', 'stale', 'allow_busy'],
      acl: ['connection'],
      run({ args, client, reply }) {
        if (!args.is(2, 'ON') && !args.is(2, 'OFF')) throw SYNTAX_ERROR;
        client.isEvictable = args.is(2, 'OFF');
        client.onReset(allowEviction);
        reply.ok();
      },
    },
  ]);
}
