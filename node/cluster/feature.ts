/** Registers cluster mode: wires the state machine, the bus, routing and migration to the rest of the node. */
import { resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { FeatureContext } from '../execution/feature-context.ts';
import { BIND, CLUSTER_ENABLED } from '../execution/shared-settings.ts';
import { StartError } from '../platform/start-error.ts';
import { parseInfo } from '../protocol/info-text.ts';
import { getBusBindAddresses } from './bus/addresses.ts';
import { getBusPasswords } from './bus/bus-passwords.ts';
import { createClusterData } from './cluster-data.ts';
import { defineRoutableScan } from './commands/cluster-scan.ts';
import { createClusterCommands } from './commands/index.ts';
import { formatClusterInfo } from './commands/text-reports.ts';
import type { ClusterDependencies } from './dependencies.ts';
import { createMigrationContext } from './migration/context.ts';
import { KeyspaceMigrationStore } from './migration/keyspace-store.ts';
import { MigrationReconciler } from './migration/reconciler.ts';
import { SlotImport } from './migration/slot-import.ts';
import type { MigrationNode } from './migration/slot-migrations.ts';
import { failOverBeforeShutdown } from './operations.ts';
import { getBusPort, LIVE_SETTINGS, readClusterSettings } from './read-settings.ts';
import { ClusterRouter } from './router.ts';
import { announceReplicaChanges, announceSwitches, closeBlockedClients } from './sentinel.ts';
import { CLUSTER_ALLOW_CROSS_SLOT, CLUSTER_CONFIG_FILE, CLUSTER_SECRET, TLS_CLUSTER } from './settings.ts';
import { logUnownedKeys } from './unowned-keys.ts';

/** The cluster state that other features may query. */
export interface ClusterRole {
  /** Returns true if the node is a primary whose shard owns slots. */
  ownsSlots(): boolean;
}

/** Resolves to undefined for a standalone node. */
export async function registerCluster(
  context: FeatureContext,
  dependencies: ClusterDependencies,
): Promise<ClusterRole | undefined> {
  const { pubsub, replication, watches } = dependencies;
  const { commands, config, executor, info } = context;
  if (!config.get(CLUSTER_ENABLED).value) {
    commands.add('cluster', createClusterCommands(undefined));
    return undefined;
  }

  const migrationContext = createMigrationContext(context, dependencies);
  const migrationStore = new KeyspaceMigrationStore(migrationContext);
  const cluster = await joinCluster(context, dependencies, migrationStore).catch((error: Error) => {
    throw new StartError(error.message);
  });
  migrationStore.onProgress = () => cluster.queueStep();
  migrationStore.isShardBusy = (shardId) => cluster.stateMachine.isShardBusy(shardId, cluster.readNowMs());
  new MigrationReconciler(migrationContext, cluster);
  logUnownedKeys(cluster);
  const router = new ClusterRouter(migrationContext, cluster);
  executor.router = router;
  const ownsSlots = () => {
    const { isPrimary, myShard, slotMap } = cluster.view;
    return isPrimary && slotMap.getRanges(myShard.id).length > 0;
  };
  // Imported lazily, because it imports the bus.
  const { PubSubRelay } = await import('./pubsub-relay.ts');
  const relay = new PubSubRelay(cluster, pubsub, context.keyspace, context.commitTracker);
  pubsub.relay = relay;
  replication.events.on('demoting', (safeOffset) => {
    relay.dropBeyond(safeOffset);
    closeBlockedClients(cluster, migrationContext.listClients());
    // The new primary's writes may arrive here late or never, so WATCH cannot rely on them.
    watches.markSlotsDirty(() => true);
  });
  commands.add(
    'cluster',
    createClusterCommands({ cluster, router, slotImport: new SlotImport(migrationContext, cluster) }),
  );
  commands.add('generic', [defineRoutableScan(cluster)]);
  announceSwitches(cluster, pubsub, migrationContext.listClients);
  announceReplicaChanges(cluster, pubsub);
  if (config.get(CLUSTER_ALLOW_CROSS_SLOT).value) {
    cluster.events.on('change', () => {
      const { soleShard, migratingShards } = cluster.view;
      context.keyspace.allowsCrossSlot = soleShard !== undefined && migratingShards.size === 0;
    });
  }
  info.add('cluster_info', () => parseInfo(formatClusterInfo(cluster)));
  replication.events.on('replicas', () => cluster.queueStep());
  return { ownsSlots };
}

async function joinCluster(
  context: FeatureContext,
  dependencies: ClusterDependencies,
  migrationStore: KeyspaceMigrationStore,
): Promise<MigrationNode> {
  const { config, lifecycle, logger, platform } = context;
  const { access, replication, storage, transport } = dependencies;
  const secret = config.get(CLUSTER_SECRET).value;
  const busPort = getBusPort(config);
  const bind = getBusBindAddresses(config.get(BIND).value, secret !== '');
  if (!isDeepStrictEqual(bind, config.get(BIND).value)) {
    logger.warn('The cluster bus listens on loopback only. To span hosts, give every node the same cluster-secret.');
  }

  // Imported lazily: their libraries take about 50 ms to load, which a standalone node does not need.
  const { ClusterNode } = await import('./cluster-node.ts');
  const { SlotMigrations } = await import('./migration/slot-migrations.ts');
  const statePath = resolve(platform.workingDirectory, config.get(CLUSTER_CONFIG_FILE).value);
  const cluster = await ClusterNode.open({
    platform,
    setProgressListener: (onProgress) => (context.keyspace.onProgress = onProgress),
    statePath,
    secret,
    getPasswords: () => getBusPasswords(config, access),
    settings: readClusterSettings(config, busPort),
    log: logger,
    connect: (host, port) => transport.connect(TLS_CLUSTER, host, port),
    getTlsConnectOptions: config.get(TLS_CLUSTER).value ? () => transport.getTlsConnectOptions() : undefined,
    data: createClusterData(context, dependencies),
    createMigrations: () => new SlotMigrations(migrationStore),
    replication,
    commitTracker: context.commitTracker,
    storage,
    onFatal: (reason) => lifecycle.crash(reason),
  });
  storage.hasOtherCopies = () => cluster.view.myShard.replicas.length > 0 || !cluster.view.isPrimary;
  storage.events.on('change', () => cluster.queueStep());
  config.watchAll(LIVE_SETTINGS, () => cluster.configure(readClusterSettings(config, busPort)));

  const listeners = await transport.listenForBus(busPort, bind, (socket) => cluster.bus.accept(socket));

  // Peers treat a message from this node as a sign that it serves clients.
  context.events.once('listening', () => cluster.start());
  lifecycle.onStop(async () => {
    // A launcher that disconnects from its nodes is stopping them all, so there is no node to fail over to.
    if (!platform.host.isOrphaned()) await failOverBeforeShutdown(cluster);
    for (const listener of listeners) listener.close();
    return cluster.stop();
  });
  logger.info(`This is cluster node ${cluster.view.myId}`);
  return cluster;
}
