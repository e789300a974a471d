/** Adapts the keyspace, storage and replication to the `ClusterData` interface. */

import type { FeatureContext } from '../execution/feature-context.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import { createRandomId } from '../log/history.ts';
import { APPENDFSYNC, APPENDONLY } from '../persistence/settings.ts';
import type { ClusterData } from './cluster-node.ts';
import type { ClusterDependencies } from './dependencies.ts';
import type { SlotRange } from './protocol/topology/records.ts';

export function createClusterData(
  { config, keyspace }: FeatureContext,
  { replication, storage }: Pick<ClusterDependencies, 'replication' | 'storage'>,
): ClusterData {
  const { executor, history, log } = keyspace;
  return {
    executor,
    clock: keyspace.clock,
    get incarnation() {
      return history.current.incarnation;
    },
    get isDurable() {
      return config.get(APPENDONLY).value && config.get(APPENDFSYNC).value === 'always';
    },
    get offset() {
      return log.head;
    },
    get diskOffset() {
      return storage.safeOffset;
    },
    get transferredBytes() {
      return storage.writtenBytes + (replication.upstream?.pendingBytes ?? 0);
    },
    get isReplicating() {
      return keyspace.isReplaying;
    },
    get committedOffset() {
      return log.committedOffset;
    },
    get terms() {
      return history.current.terms;
    },
    get hasCaughtUp() {
      return replication.hasCaughtUp;
    },
    get isDiskFull() {
      return storage.isDiskFull || storage.isSaveFailing;
    },
    get stateFileVersion() {
      return storage.stateFileVersion;
    },
    get replicas() {
      return replication.replicas;
    },
    renewIncarnation: () => history.change({ incarnation: createRandomId(keyspace.platform.random) }),
    recordCommitted: (offset) => log.recordCommitted(offset),
    listKeySlots: (ranges) => listKeySlots(keyspace, ranges),
    hasKeys: () => keyspace.keyCount > 0,
    flush: () =>
      executor.runOrDefer(() =>
        executor.runUnit(() => {
          for (const db of keyspace.databases) keyspace.flush(db);
          keyspace.unit.effects.add('FLUSHALL');
        }),
      ),
  };
}

function listKeySlots({ databases, hiddenSlots }: Keyspace, ranges: readonly SlotRange[]): number[] {
  const slots = new Set<number>();
  for (const { store } of databases) {
    for (const { first, last } of ranges) {
      for (let slot = store.findNextUsedSlot(first); slot <= last; slot = store.findNextUsedSlot(slot + 1)) {
        if (!hiddenSlots.has(slot)) slots.add(slot);
      }
    }
  }
  return [...slots].sort((a, b) => a - b);
}
