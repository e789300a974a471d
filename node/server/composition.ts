/** The composition root: registers every feature, and passes each the features that it depends on. */

import type { AccessControl } from '../acl/access-control.ts';
import { applyAccessRules, registerAcl } from '../acl/feature.ts';
import { registerCluster } from '../cluster/feature.ts';
import { registerMigrate } from '../cluster/migration/feature.ts';
import { TLS_CLUSTER } from '../cluster/settings.ts';
import { registerBlocking } from '../execution/blocking-feature.ts';
import type { Client } from '../execution/client.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import { registerKeyspace } from '../execution/keyspace-feature.ts';
import { registerPause } from '../execution/pause-feature.ts';
import { registerSnapshotGuard } from '../execution/snapshot-guard.ts';
import { registerKeys } from '../keys/feature.ts';
import { registerEventLoopStats } from '../observability/event-loop-stats.ts';
import { registerLatency } from '../observability/latency.ts';
import { registerMetrics } from '../observability/metrics-port.ts';
import { registerMonitor } from '../observability/monitor.ts';
import { METRICS_PORT } from '../observability/settings.ts';
import { registerPersistence } from '../persistence/feature.ts';
import type { Persistence } from '../persistence/persistence.ts';
import { registerRdbSettings } from '../persistence/rdb/feature.ts';
import { registerPubSub } from '../pubsub/feature.ts';
import { registerReplication } from '../replication/feature.ts';
import type { Replication } from '../replication/replication.ts';
import { registerScripting } from '../scripting/feature.ts';
import { LibraryStore } from '../scripting/libraries.ts';
import { registerTracking } from '../tracking/feature.ts';
import { registerTransactions } from '../transactions/feature.ts';
import { registerClientListeners } from './client-listeners.ts';
import { registerClientMemory } from './client-memory.ts';
import { createClusterTransport } from './cluster-transport.ts';
import { registerClientCommand } from './commands/client.ts';
import { registerClientAdmin } from './commands/client-admin.ts';
import { describeConnection } from './commands/client-report.ts';
import { registerConnectionCommands } from './commands/connection.ts';
import { registerDebug } from './commands/debug.ts';
import { registerInfo } from './commands/info.ts';
import { registerIntrospection } from './commands/introspection.ts';
import { registerMemory } from './commands/memory.ts';
import { registerShutdown } from './commands/shutdown.ts';
import { registerConfig } from './config/feature.ts';
import { registerDescriptorLimit } from './descriptor-limit.ts';
import * as features from './feature-list.ts';
import { Connections } from './net/connections.ts';
import { listenOnAll } from './net/listeners.ts';
import { createReplicationTransport } from './replication-transport.ts';
import { registerTls } from './tls/feature.ts';

/** A node's context and the services of its features, for the owner of the node. No feature receives this. */
export interface NodeComponents extends FeatureContext {
  readonly access: AccessControl;
  readonly connections: Connections;
  readonly libraries: LibraryStore;
  readonly replication: Replication;
  readonly storage: Persistence;
  /** Opens the client ports. */
  listen(): Promise<void>;
}

/**
 * The order of registration matters in three ways:
 * - A feature follows its dependencies. A dependency on a later feature is passed as a callback.
 * - Stop tasks run in reverse order.
 * - The asynchronous listeners of one CONFIG SET run in this order.
 */
export async function registerFeatures(context: FeatureContext): Promise<NodeComponents> {
  const { config, keyspace } = context;
  registerInfo(context);
  registerConfig(context);
  registerDebug(context);
  registerIntrospection(context);
  registerClientCommand(context);

  registerKeyspace(context);
  registerSnapshotGuard(context);
  registerPause(context);
  registerKeys(context);
  for (const registerFeature of Object.values(features)) registerFeature(context);

  const pubsub = registerPubSub(context);
  const watches = registerTransactions(context);
  const tracking = registerTracking(context);
  const libraries = new LibraryStore();
  registerScripting(context, libraries);
  const clientState = { keyspace, pubsub, tracking, watches };
  const describeClient = ({ id }: Client): string => describeConnection(clientState, connections.all.get(id));
  const access = registerAcl(context, { pubsub, describeClient });

  // TLS precedes the listeners, because a new tls-port needs its certificates loaded.
  const transport = registerTls(context);
  const connections = new Connections(context, access, (): boolean => replication.isReplica);
  const listen = registerClientListeners(context, { access, connections, transport });
  registerDescriptorLimit(context, connections);
  registerClientMemory(context, connections);
  registerMemory(context, connections);
  registerConnectionCommands(context, access);

  // At a stop, the node fails over first, then waits for its replicas, and then closes its files.
  const storage = registerPersistence(context, libraries);
  registerRdbSettings(context);
  registerShutdown(context, storage, () => cluster?.ownsSlots() ?? false);
  const replication = registerReplication(context, {
    storage,
    libraries,
    pubsub,
    transport: createReplicationTransport(context, connections, transport),
  });
  registerBlocking(context, () => replication.ackWaits.size);
  registerClientAdmin(context, { ...clientState, access, connections, replication });
  registerMigrate(context, (host, port) => transport.connect(TLS_CLUSTER, host, port));
  const cluster = await registerCluster(context, {
    access,
    libraries,
    pubsub,
    replication,
    storage,
    watches,
    transport: createClusterTransport(context, transport),
  });

  registerLatency(context);
  registerEventLoopStats(context);
  registerMonitor(context);
  await registerMetrics(context, (acceptOptions) =>
    listenOnAll(context, config.get(METRICS_PORT).value, METRICS_PORT.name, acceptOptions),
  );

  applyAccessRules(context, access);
  return { ...context, access, connections, libraries, replication, storage, listen };
}
