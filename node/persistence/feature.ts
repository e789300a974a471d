/** Registers persistence: its commands, settings, guards and timers, and the load at startup. */

import type { FeatureContext } from '../execution/feature-context.ts';
import { CLUSTER_ENABLED } from '../execution/shared-settings.ts';
import type { Libraries } from '../scripting/libraries.ts';
import { createPersistenceCommands } from './commands.ts';
import { createReloadCommands } from './debug-reload.ts';
import { closeStuckConnections, installDiskGuard } from './disk-guard.ts';
import { Persistence } from './persistence.ts';
import { buildPersistenceInfo } from './report.ts';
import { APPENDFSYNC, APPENDONLY } from './settings.ts';
import { loadAtStartup } from './startup-load.ts';

export function registerPersistence(context: FeatureContext, libraries: Libraries): Persistence {
  const { commands, config, debugCommands, events, info, keyspace, lifecycle, platform } = context;
  const storage = new Persistence({ ...context, libraries });
  commands.add('server', createPersistenceCommands(storage));
  debugCommands.push(...createReloadCommands(context, storage));
  info.add('persistence', () => buildPersistenceInfo(storage, keyspace.log.head, platform.clock), {
    counters: ['rdb_saves', 'aof_rewrites'],
  });
  events.on('second', () => storage.onSecond());
  config.get(APPENDFSYNC).watch(() => void storage.aof.annotate());
  config.get(APPENDONLY).onChangeAsync(async () => {
    if (storage.loading !== undefined) throw new Error('the node is loading its data');
    await storage.applyAppendOnly();
  });
  deferRepliesUntilWritten(context, storage);
  installDiskGuard(context, storage);
  events.on('second', () => closeStuckConnections(context, storage));
  lifecycle.onLoad(() => loadAtStartup(context, storage));
  return storage;
}

/** Under any fsync policy a reply waits until the kernel has the write, so only a power cut can lose it. */
function deferRepliesUntilWritten(context: FeatureContext, storage: Persistence): void {
  const { clients, commitTracker, config, keyspace } = context;
  const { log } = keyspace;
  // In a cluster, the protocol sets the committed offset.
  const isStandalone = !config.get(CLUSTER_ENABLED).value;
  let isAckSource = false;
  storage.events.on('synced', () => {
    if (isAckSource === storage.isLogging) {
      commitTracker.advance();
      if (isAckSource && isStandalone) log.committedOffset = Math.min(commitTracker.committedOffset, log.head);
      return;
    }
    isAckSource = storage.isLogging;
    if (isAckSource) commitTracker.addAckSource(storage);
    else commitTracker.removeAckSource(storage);
  });
  storage.events.on('moved', () => {
    for (const client of clients) client.requiredOffset = 0;
  });
}
