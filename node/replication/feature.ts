/** Registers replication: its commands, settings, timers, INFO fields and life cycle. */

import type { FeatureContext } from '../execution/feature-context.ts';
import { CLUSTER_ENABLED } from '../execution/shared-settings.ts';
import { StartError } from '../platform/start-error.ts';
import type { PubSub, Relay } from '../pubsub/pubsub.ts';
import { createRoleCommands } from './commands/roles.ts';
import { createSyncCommands } from './commands/sync.ts';
import { createWaitCommands } from './commands/waiting.ts';
import type { ReplicationContext } from './context.ts';
import { SyncStats } from './downstream.ts';
import { Replication } from './replication.ts';
import { buildReplicationInfo } from './report.ts';
import {
  MIN_REPLICAS_MAX_LAG,
  MIN_REPLICAS_TO_WRITE,
  REPL_BACKLOG_SIZE,
  REPLICA_READ_ONLY,
  REPLICA_SERVE_STALE_DATA,
  REPLICAOF,
  SHUTDOWN_TIMEOUT,
} from './settings.ts';
import { StandaloneFailover } from './standalone-failover.ts';

const DRAIN_POLL_MS = 5;

export interface ReplicationDependencies extends Omit<ReplicationContext, keyof FeatureContext> {
  readonly pubsub: PubSub;
}

export function registerReplication(context: FeatureContext, dependencies: ReplicationDependencies): Replication {
  const { commands, config, events, info, keyspace, lifecycle } = context;
  const replication = new Replication({ ...context, ...dependencies });
  const failover = new StandaloneFailover(replication);
  commands.add('server', [...createRoleCommands(replication, failover), ...createSyncCommands(replication, failover)]);
  commands.add('generic', createWaitCommands(replication));

  config.get(REPL_BACKLOG_SIZE).watch((sizeBytes) => (keyspace.log.backlogBytes = sizeBytes));
  config.watchAll([MIN_REPLICAS_MAX_LAG, MIN_REPLICAS_TO_WRITE, REPLICA_READ_ONLY, REPLICA_SERVE_STALE_DATA], () =>
    replication.applySettings(),
  );
  events.on('tick', () => {
    replication.onTick();
    failover.checkProgress();
  });
  events.on('second', () => replication.onSecond());
  events.on('resetStats', () => (replication.downstream.stats = new SyncStats()));
  info.add('replication', () => buildReplicationInfo(replication, failover.state));
  info.add(
    'stats',
    () => {
      const { fullCount, partialOkCount, partialErrorCount } = replication.downstream.stats;
      return { sync_full: fullCount, sync_partial_ok: partialOkCount, sync_partial_err: partialErrorCount };
    },
    { counters: 'all' },
  );

  lifecycle.onLoad(async () => replication.start());
  lifecycle.onStop(() => waitForReplicas(replication));
  if (!config.get(CLUSTER_ENABLED).value) registerStandaloneRole(replication, dependencies.pubsub);
  else if (config.get(REPLICAOF).value !== undefined) {
    throw new StartError('replicaof is not allowed in a cluster. Remove it, and use CLUSTER REPLICATE.');
  }
  return replication;
}

/** Outside a cluster, `replicaof` sets the role, and pub/sub messages travel in the replication stream. */
function registerStandaloneRole(replication: Replication, pubsub: PubSub): void {
  const { config, keyspace, storage } = replication.context;
  const target = config.get(REPLICAOF).value;
  if (target !== undefined) replication.follow(target);
  storage.hasOtherCopies = () => target !== undefined;
  replication.events.on('upstream', () => config.get(REPLICAOF).set(replication.upstream?.target));

  const relay: Relay = { send: (args) => keyspace.unit.effects.addVerbatim(args) };
  replication.events.on('replicas', () => (pubsub.relay = replication.replicas.length > 0 ? relay : undefined));
}

async function waitForReplicas(replication: Replication): Promise<void> {
  const { config, keyspace, lifecycle, pauses, platform } = replication.context;
  replication.upstream?.stop();
  pauses.begin('shutdown_in_progress');
  const { clock, timers } = platform;
  const deadlineMs = clock.readMonotonicMs() + config.get(SHUTDOWN_TIMEOUT).value * 1000;
  const hasLaggingReplica = () =>
    replication.replicas.some(({ state, ackedOffset }) => state !== 'syncing' && ackedOffset < keyspace.log.head);
  while (hasLaggingReplica() && !lifecycle.isShutdownNow && clock.readMonotonicMs() < deadlineMs)
    await timers.sleep(DRAIN_POLL_MS);
}
