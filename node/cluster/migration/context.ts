/** The dependencies of slot migration. */

import type { Blocking } from '../../execution/blocking.ts';
import type { Client } from '../../execution/client.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import type { CommitTracker } from '../../log/commit-tracker.ts';
import type { ApplierContext } from '../../persistence/applier.ts';
import type { Dataset } from '../../persistence/rdb/dataset.ts';
import type { Socket } from '../../platform/network.ts';
import { PRIMARYAUTH, PRIMARYUSER, TLS_REPLICATION } from '../../replication/settings.ts';
import type { Watches } from '../../transactions/watches.ts';
import type { ClusterDependencies } from '../dependencies.ts';
import { getPort } from '../endpoints.ts';
import type { NodeAddress } from '../protocol/topology/records.ts';

export interface MigrationContext extends ApplierContext, Dataset {
  readonly blocking: Blocking;
  readonly commitTracker: CommitTracker;
  readonly watches: Watches;
  listClients(): Client[];
  /** Connects to a node's client port with the replication settings. */
  connectToNode(address: NodeAddress): Socket;
  /** Returns the AUTH arguments from `primaryuser` and `primaryauth`, or an empty array. */
  getCredentials(): string[];
}

export function createMigrationContext(
  context: FeatureContext,
  { libraries, transport, watches }: ClusterDependencies,
): MigrationContext {
  const { blocking, commands, config, executor, commitTracker, keyspace, stats } = context;
  return {
    ...{ blocking, commands, executor, commitTracker, keyspace, libraries, stats, watches },
    logger: context.logger,
    listClients: () => [...context.clients],
    connectToNode: (address) =>
      transport.connect(TLS_REPLICATION, address.host, getPort(address, config.get(TLS_REPLICATION).value)),
    getCredentials: () =>
      config.get(PRIMARYAUTH).value ? [config.get(PRIMARYUSER).value || 'default', config.get(PRIMARYAUTH).value] : [],
  };
}
