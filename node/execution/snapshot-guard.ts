/** Postpones writes while a snapshot serializes their large key, or waits for a slow disk or replica. */

import { Entry } from '../keyspace/entry.ts';
import { findKeyIndexes } from '../protocol/key-specs.ts';
import { AdmissionResult, type Guard, GuardRank } from './admission.ts';
import type { Call } from './call.ts';
import type { Command } from './command.ts';
import type { FeatureContext } from './feature-context.ts';
import { PostponedClients } from './postponed-clients.ts';

class SnapshotGuard implements Guard {
  readonly rank = GuardRank.Snapshot;
  private readonly entry = new Entry();
  private readonly postponed = new PostponedClients();

  check(call: Call, command: Command): AdmissionResult {
    const mayWrite = command.isWrite || command.flags.has('may_replicate');
    if (!mayWrite || !call.canSuspend || this.canWriteKeys(call, command)) return AdmissionResult.Run;
    const { client } = call;
    return this.postponed.add(client);
  }

  retry(): void {
    this.postponed.resumeAll();
  }

  private canWriteKeys({ args, db: { store } }: Call, { keys }: Command): boolean {
    const { entry } = this;
    const { snapshotIterator } = store;
    if (snapshotIterator === undefined) return true;
    if (keys.first > 0 && keys.first === keys.last && !keys.movable) {
      return !store.lookup(args, keys.first, entry) || snapshotIterator.canWrite(entry);
    }
    return findKeyIndexes(keys, args).every(
      (index) => !store.lookup(args, index, entry) || snapshotIterator.canWrite(entry),
    );
  }
}

export function registerSnapshotGuard({ keyspace: { snapshots }, executor }: FeatureContext): void {
  snapshots.on('start', () => {
    const guard = new SnapshotGuard();
    const retry = (): void => guard.retry();
    executor.addGuard(guard);
    snapshots.on('progress', retry).once('end', () => {
      snapshots.off('progress', retry);
      executor.removeGuard(guard);
      retry();
    });
  });
}
