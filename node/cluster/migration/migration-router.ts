/** Admits commands on migrating slots: each one runs, is postponed, or is redirected with ASK. */

import { AdmissionResult, type KeyMigration } from '../../execution/admission.ts';
import type { Call } from '../../execution/call.ts';
import type { Client } from '../../execution/client.ts';
import type { Command } from '../../execution/command.ts';
import { Entry } from '../../keyspace/entry.ts';
import type { MemoryBudgets } from '../../memory/budget.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { findKeyIndexes } from '../../protocol/key-specs.ts';
import { createRedirectError, formatAddress } from '../endpoints.ts';
import { isHandedOver, type NodeId, type SlotMigration } from '../protocol/topology/records.ts';
import { claimsAll } from '../protocol/topology/slot-ranges.ts';
import { TimedWaitQueue } from '../timed-wait-queue.ts';
import type { MigrationContext } from './context.ts';
import { KeyNameSet } from './key-name-set.ts';
import { readMigrateCredentials } from './migrate.ts';
import { OrphanKeyCleaner } from './orphan-keys.ts';
import { findMigrationByName } from './record-queries.ts';
import type { MigrationNode } from './slot-migrations.ts';

const KEYS_SPLIT = new ReplyError('TRYAGAIN Multiple keys request during rehashing of slot');
const UNDECIDED = new ReplyError('CLUSTERDOWN The slot is changing owner, and one of the two shards has not decided');

const CLEANUP_PENDING = new ReplyError(
  'CLUSTERDOWN The slot is migrating, and its target has not yet deleted the keys left by a failed MIGRATE. The target must be reachable, and accept primaryauth.',
);

/** How long a migration may postpone commands, counted from the first. */
export const MIGRATION_WAIT_TIMEOUT_MS = 5000;

/** Which keys existed when a client's script or transaction was admitted. See `formatKeyName`. */
interface KeyPresence {
  readonly commandCount: number;
  readonly slot: number;
  readonly present: KeyNameSet;
  readonly missing: KeyNameSet;
}

function formatKeyName(dbIndex: number, key: string): string {
  return `${dbIndex} ${key}`;
}

function releaseKeyPresence({ present, missing }: KeyPresence): void {
  present.clear();
  missing.clear();
}

function countRequests(client: Client): number {
  return client.commandCount + client.rejectedCount;
}

export class MigrationRouter {
  private readonly cluster: MigrationNode;
  private readonly budgets: MemoryBudgets;
  private readonly waitQueue: TimedWaitQueue;
  private readonly orphanKeyCleaner: OrphanKeyCleaner;
  private readonly entry = new Entry();
  /** Each client's number of requests after its latest ASKING. */
  private readonly askingRequestCounts = new WeakMap<Client, number>();
  /** Cleared before anything other than commands can run, so no key migrates while an entry exists. */
  private readonly presenceByClient = new Map<Client, KeyPresence>();
  /**
   * Keyed by import name: the keys that MIGRATE has sent back to the source. A client that follows an earlier ASK is
   * redirected to the source for them.
   */
  private readonly returnedKeys = new Map<string, KeyNameSet>();

  constructor(context: MigrationContext, cluster: MigrationNode) {
    this.cluster = cluster;
    this.budgets = context.keyspace.budgets;
    this.waitQueue = new TimedWaitQueue(cluster.platform);
    this.orphanKeyCleaner = new OrphanKeyCleaner(context, cluster, (migrationName) => {
      this.waitQueue.clearTimeouts((name) => name === migrationName);
      this.waitQueue.resumeAll();
    });
    cluster.events.on('change', () => {
      for (const [name, keys] of this.returnedKeys) {
        if (findMigrationByName(cluster.view.myShard, name)) continue;
        keys.clear();
        this.returnedKeys.delete(name);
      }
      this.waitQueue.clearTimeouts(
        (name) => !findMigrationByName(cluster.view.myShard, name) && !cluster.migrations.coordinator?.pauses.has(name),
      );
      this.waitQueue.resumeAll();
    });
  }

  recordAsking(client: Client): void {
    this.askingRequestCounts.set(client, countRequests(client) + 1);
  }

  beginMigration(slot: number, dbIndex: number): KeyMigration {
    const access = this.cluster.migrations.getSlotAccess(slot);
    const finishExport =
      access?.state === 'migrating' ? this.orphanKeyCleaner.beginMigration(slot, access.migration) : undefined;
    return {
      isSlotMigrating: finishExport !== undefined,
      checkDestination: (nodeId) => this.checkDestination(slot, nodeId),
      finish: (result) => {
        finishExport?.(result);
        if (access?.state !== 'importing' || result.isCopy) return;
        const returnedKeys = this.returnedKeys.getOrInsert(
          access.migration.name,
          new KeyNameSet(this.budgets.returnedKeys),
        );
        for (const key of result.sentKeys) returnedKeys.add(formatKeyName(dbIndex, key));
      },
    };
  }

  /** Throws unless node `nodeId` is outside the cluster or is the other side of the migration of `slot`. */
  private checkDestination(slot: number, nodeId: NodeId): void {
    const { view, migrations } = this.cluster;
    const destination = view.nodes.get(nodeId);
    if (!destination) return;
    const access = migrations.getSlotAccess(slot);
    if (access?.state === 'importing') this.budgets.returnedKeys.checkCapacity(1);
    const ownerId = view.slotMap.getOwnerId(slot);
    const address = formatAddress(destination.address);
    if (
      ownerId === view.myShard.id &&
      !(access?.state === 'migrating' && access.migration.peer === destination.shardId)
    ) {
      throw new ReplyError(`ERR Slot ${slot} is not migrating to ${address}. Send CLUSTER SETSLOT MIGRATING first.`);
    }
    if (access?.state === 'importing' && ownerId !== undefined && ownerId !== destination.shardId) {
      throw new ReplyError(`ERR Slot ${slot} is being imported, and ${address} is not its owner.`);
    }
  }

  /** Clears the entries of `servedSlots` for the slots whose commands must go through `admit`. */
  excludeMigratingSlots(servedSlots: Uint8Array): void {
    const { view, migrations } = this.cluster;
    const shard = view.myShard;
    const unadoptedMigrations = [...view.migratingShards.values()]
      .flatMap(({ moves }) => moves)
      .filter(
        (migration) => migration.peer === shard.id && isHandedOver(migration) && !claimsAll(shard, migration.ranges),
      );
    const keyMigrations = shard.moves.filter(({ kind }) => kind === 'keys');
    for (const { ranges } of [
      ...unadoptedMigrations,
      ...keyMigrations,
      ...(migrations.coordinator?.pauses.values() ?? []),
    ]) {
      for (const { first, last } of ranges) {
        for (let slot = first; slot <= last; slot++)
          if (servedSlots[slot] && migrations.getSlotAccess(slot)) servedSlots[slot] = 0;
      }
    }
  }

  /** Returns undefined if no migration affects the command. */
  admit(call: Call, command: Command, slot: number): AdmissionResult | undefined {
    const { client } = call;
    const { view, migrations } = this.cluster;
    const access = migrations.getSlotAccess(slot);
    if (access?.state === 'paused') {
      if (this.waitQueue.isWithinTimeout(access.name, MIGRATION_WAIT_TIMEOUT_MS)) return this.waitQueue.add(client);
      if (view.slotMap.getOwnerId(slot) === view.myShard.id) throw UNDECIDED;
      return undefined;
    }
    // MIGRATE runs on any node, so that keys in an unowned slot can be sent to its owner.
    if (command.name === 'migrate' && !call.keyspace.hiddenSlots.has(slot)) {
      if (access?.state !== 'migrating') return AdmissionResult.Run;
      this.orphanKeyCleaner.migrateCredentials = readMigrateCredentials(call.args);
      return this.admitWrite(client, slot, access.migration);
    }
    if (!access) return undefined;
    if (command.keys.specs.some(({ flags }) => flags.includes('not_key'))) {
      // A scan continues at the target after ASK. Shard channels stay with the owner.
      const isScan = !command.flags.has('pubsub');
      return isScan && access.state === 'importing' && this.isAsking(client, command) ? AdmissionResult.Run : undefined;
    }
    return access.state === 'migrating'
      ? this.admitOnSource(call, command, slot, access.migration)
      : this.admitOnTarget(call, command, slot, access.migration);
  }

  private admitOnSource(call: Call, command: Command, slot: number, migration: SlotMigration): AdmissionResult {
    const { client, keyspace } = call;
    // The target is returning a key, and deletes its own copy only if it receives the reply.
    if (command.name === 'restore-asking') {
      this.orphanKeyCleaner.recordDuplication(slot, migration);
      return AdmissionResult.Run;
    }
    const { present, missing } = this.checkKeyPresence(call, command, slot);
    // MOVE writes to another database, from which the key may have migrated already.
    if (missing.size === 0 && command.name !== 'move') {
      return command.isWrite || command.flags.has('may_replicate')
        ? this.admitWrite(client, slot, migration)
        : AdmissionResult.Run;
    }
    const target = this.cluster.view.getPrimary(migration.peer);
    if (present.size > 0 || !target) throw KEYS_SPLIT;
    // ASK is sent only once the key's deletion is committed, so that it survives a failover.
    keyspace.unit.requireLogHead();
    client.requiresLease = true;
    throw createRedirectError('ASK', target.address, slot, this.cluster.settings.endpointType, client);
  }

  private admitWrite(client: Client, slot: number, migration: SlotMigration): AdmissionResult {
    if (!this.orphanKeyCleaner.mustPauseWrites(slot, migration)) return AdmissionResult.Run;
    if (this.waitQueue.isWithinTimeout(migration.name, MIGRATION_WAIT_TIMEOUT_MS)) return this.waitQueue.add(client);
    throw CLEANUP_PENDING;
  }

  private admitOnTarget(
    call: Call,
    command: Command,
    slot: number,
    migration: SlotMigration,
  ): AdmissionResult | undefined {
    const { client } = call;
    if (!(call.isScripted ? this.presenceByClient.get(client)?.slot === slot : this.isAsking(client, command)))
      return undefined;
    const { present, missing } = this.checkKeyPresence(call, command, slot);
    const returnedKeys = this.returnedKeys.get(migration.name);
    if (command.name === 'restore-asking') returnedKeys?.delete(formatKeyName(call.db.index, call.args.getText(1)));
    if (returnedKeys && !(returnedKeys.isDisjointFrom(present) && returnedKeys.isDisjointFrom(missing)))
      return undefined;
    if (missing.size === 0 || (present.size + missing.size === 1 && command.name !== 'move'))
      return AdmissionResult.Run;
    throw KEYS_SPLIT;
  }

  /** ASKING applies to the next request, even a rejected one, or if that is MULTI, to the transaction. */
  private isAsking(client: Client, command: Command): boolean {
    const requestsSinceAsking = countRequests(client) - (this.askingRequestCounts.get(client) ?? Number.NaN);
    return command.flags.has('asking') || requestsSinceAsking === (client.interceptor ? 1 : 0);
  }

  /**
   * Determines which of the command's keys exist on this node. A transaction counts as one command. A script keeps the
   * result from its admission, so it may delete one of its keys and create it again.
   */
  private checkKeyPresence(
    { client, args, db, keyspace, isScripted }: Call,
    command: Command,
    slot: number,
  ): KeyPresence {
    const { commandCount } = client;
    const previousPresence = this.presenceByClient.get(client);
    const isSameUnit =
      isScripted || (client.interceptor !== undefined && previousPresence?.commandCount === commandCount);
    const presence =
      isSameUnit && previousPresence
        ? previousPresence
        : {
            commandCount,
            slot,
            present: new KeyNameSet(this.budgets.migratingKeys),
            missing: new KeyNameSet(this.budgets.migratingKeys),
          };
    if (previousPresence && previousPresence !== presence) releaseKeyPresence(previousPresence);
    if (this.presenceByClient.size === 0)
      queueMicrotask(() => keyspace.executor.runOrDefer(() => this.clearKeyPresence()));
    this.presenceByClient.set(client, presence);
    for (const index of findKeyIndexes(command.keys, args)) {
      const name = formatKeyName(db.index, args.getText(index));
      if (isScripted && presence.present.has(name)) continue;
      this.budgets.migratingKeys.checkCapacity(name.length);
      const exists = db.store.lookup(args, index, this.entry) && !keyspace.isExpired(this.entry);
      (exists ? presence.missing : presence.present).delete(name);
      (exists ? presence.present : presence.missing).add(name);
    }
    return presence;
  }

  private clearKeyPresence(): void {
    for (const presence of this.presenceByClient.values()) releaseKeyPresence(presence);
    this.presenceByClient.clear();
  }
}
