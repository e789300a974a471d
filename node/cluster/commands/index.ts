/** The cluster commands. A standalone node declares them too, and replies that cluster support is disabled. */

import { type Command, type CommandSpec, defineCommand } from '../../execution/command.ts';
import { ReplyError } from '../../protocol/errors.ts';
import type { ClusterCommandSpec } from '../command-spec.ts';
import { atomicMigrationCommands } from '../migration/atomic-commands.ts';
import { setSlotCommand } from '../migration/set-slot-command.ts';
import type { SlotImport } from '../migration/slot-import.ts';
import type { MigrationNode } from '../migration/slot-migrations.ts';
import type { ClusterRouter } from '../router.ts';
import { clusterScanCommand } from './cluster-scan.ts';
import { failoverCommands } from './failover.ts';
import { inspectionCommands } from './inspection.ts';
import { keyCommands } from './keys.ts';
import { membershipCommands } from './membership.ts';
import { sentinelCommands } from './sentinel.ts';
import { slotCommands } from './slots.ts';

const DISABLED = new ReplyError('ERR This instance has cluster support disabled');

export interface ClusterParts {
  readonly cluster: MigrationNode;
  readonly router: ClusterRouter;
  readonly slotImport: SlotImport;
}

export function createClusterCommands(parts: ClusterParts | undefined): Command[] {
  const requireCluster = (): ClusterParts => {
    if (!parts) throw DISABLED;
    return parts;
  };
  const bindToCluster = (spec: ClusterCommandSpec<MigrationNode>): CommandSpec => ({
    ...spec,
    run: (call) => spec.run(call, requireCluster().cluster),
  });
  const defineReadModeCommand = (name: string, summary: string, readsReplicas: boolean): CommandSpec => ({
    name,
    summary,
    arity: 1,
    flags: ['loading', 'stale', 'fast'],
    acl: ['connection'],
    run({ client, reply }) {
      requireCluster().router.allowReplicaReads(client, readsReplicas);
      reply.ok();
    },
  });
  const syncSlotsCommand: ClusterCommandSpec<MigrationNode> = {
    name: 'SYNCSLOTS',
    summary: 'For nodes: transfers the keys of a slot migration to its target, or deletes orphan keys there.',
    syntax: 'START name | APPLY commands | LIBRARY code | DROP slot database [key ...]',
    arity: -3,
    flags: ['write', 'denyoom', 'admin', 'noscript', 'skip_monitor', 'no_async_loading'],
    run: (call) => requireCluster().slotImport.handleSyncSlots(call),
  };

  return [
    {
      name: 'CLUSTER',
      summary: 'Describes and changes the cluster.',
      arity: -2,
      subcommands: [
        ...inspectionCommands,
        ...keyCommands,
        ...slotCommands,
        setSlotCommand,
        ...atomicMigrationCommands,
        syncSlotsCommand,
        ...membershipCommands,
        ...failoverCommands,
      ].map(bindToCluster),
    },
    {
      name: 'SENTINEL',
      summary: 'Shows a cluster of one shard to clients that look for their primary through Sentinel.',
      arity: -2,
      subcommands: sentinelCommands.map(bindToCluster),
    },
    bindToCluster(clusterScanCommand),
    defineReadModeCommand('READONLY', 'Lets this connection read from a replica.', true),
    defineReadModeCommand('READWRITE', 'Sends the reads of this connection to the primary again.', false),
    bindToCluster({
      name: 'ASKING',
      summary: 'Precedes a command that follows an ASK redirect, so that it runs on a slot that is being imported.',
      arity: 1,
      flags: ['fast'],
      acl: ['connection'],
      run({ client, reply }) {
        requireCluster().router.migrationRouter.recordAsking(client);
        reply.ok();
      },
    }),
  ].map(defineCommand);
}
