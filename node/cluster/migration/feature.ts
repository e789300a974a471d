/** Registers the commands that transfer keys between servers, in a cluster or standalone. */

import type { FeatureContext } from '../../execution/feature-context.ts';
import type { Socket } from '../../platform/network.ts';
import { createRestoreChunkCommand } from './chunked-restore.ts';
import { Migrator } from './migrate.ts';

export function registerMigrate(
  { commands, executor, commitTracker, info, keyspace, pauses }: FeatureContext,
  connect: (host: string, port: number) => Socket,
): void {
  const migrator = new Migrator({ keyspace, executor, commitTracker, pauses, connect });
  commands.add('generic', [migrator.command]);
  commands.add('server', [createRestoreChunkCommand(keyspace)]);
  info.add('stats', () => ({ migrate_cached_sockets: migrator.idleConnectionCount }));
}
