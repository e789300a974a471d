/**
 * Deletes orphan keys: the duplicates that a failed MIGRATE may have left on the target of a key-by-key migration.
 *
 * While a key exists on the source, that copy is authoritative. But if it were changed and deleted there, ASK would
 * expose the target's older copy. So after a MIGRATE without a reply, and in each new term, writes to the slot wait
 * until the target has deleted every key that the source still has.
 *
 * A RESTORE or a DROP may also still be in transit, from a closed connection or a replaced primary. Each connection
 * therefore sets the slot's client name, and waits for the reply, before it sends either. A DROP closes all other
 * connections with that name, and a replaced primary that names a connection later finds that it has no lease.
 */
import type { KeyMigration } from '../../execution/admission.ts';
import type { Call } from '../../execution/call.ts';
import type { Client } from '../../execution/client.ts';
import type { Database } from '../../keyspace/database.ts';
import { Entry } from '../../keyspace/entry.ts';
import { DEL_EVENT } from '../../keyspace/events.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { parseSlotArg } from '../command-spec.ts';
import type { SlotMigration } from '../protocol/topology/records.ts';
import type { MigrationContext } from './context.ts';
import type { MigrationNode } from './slot-migrations.ts';
import { buildSetNameRequest, getConnectionName, type Request, TargetConnection } from './target-connection.ts';

const NOT_A_TARGET = new ReplyError('ERR This node is not a primary, or it owns the slot');
const AUTH_ERROR = /^(NOAUTH|NOPERM|WRONGPASS)/;
const KEYS_PER_BATCH = 256;
const IDLE_TIMEOUT_MS = 2000;
const RETRY_MS = 100;

/** The source's state of one migrating slot, in one term. */
interface OpenSlotState {
  readonly migrationName: string;
  readonly term: string | undefined;
  /** Counts the events that may have left a key on both sides. */
  duplicationCount: number;
  /** The value of `duplicationCount` when the last complete cleanup began. */
  cleanedCount: number;
  isCleaning: boolean;
  inFlightCount: number;
}

function needsCleanup({ duplicationCount, cleanedCount }: OpenSlotState): boolean {
  return duplicationCount > cleanedCount;
}

export class OrphanKeyCleaner {
  /** The AUTH arguments of the latest MIGRATE in an open slot. The cleanup tries them if `primaryauth` is rejected. */
  migrateCredentials: string[] = [];
  private readonly context: MigrationContext;
  private readonly cluster: MigrationNode;
  private readonly onCleaned: (migrationName: string) => void;
  private readonly slotStates = new Map<number, OpenSlotState>();

  constructor(context: MigrationContext, cluster: MigrationNode, onCleaned: (migrationName: string) => void) {
    this.context = context;
    this.cluster = cluster;
    this.onCleaned = onCleaned;
  }

  /** Returns true if writes to the migrating `slot` must wait for a cleanup, and starts the cleanup if it can. */
  mustPauseWrites(slot: number, migration: SlotMigration): boolean {
    const slotState = this.getSlotState(slot, migration);
    // A key in flight is about to be deleted here, so the target's copy of it must not be deleted.
    if (needsCleanup(slotState) && !slotState.isCleaning && slotState.inFlightCount === 0)
      void this.cleanUpSlot(slot, migration, slotState);
    return needsCleanup(slotState);
  }

  /** Records that a key of `slot` may be on both sides. The cleanup runs before the slot's next write. */
  recordDuplication(slot: number, migration: SlotMigration): void {
    this.getSlotState(slot, migration).duplicationCount++;
  }

  beginMigration(slot: number, migration: SlotMigration): KeyMigration['finish'] {
    const slotState = this.getSlotState(slot, migration);
    slotState.inFlightCount++;
    return ({ hasReply, isCopy }) => {
      slotState.inFlightCount--;
      if (!hasReply) slotState.duplicationCount++;
      if (needsCleanup(slotState)) this.mustPauseWrites(slot, migration);
      if (isCopy) slotState.duplicationCount++;
    };
  }

  private getSlotState(slot: number, migration: SlotMigration): OpenSlotState {
    const term = this.cluster.status.primary?.term;
    const existingState = this.slotStates.get(slot);
    if (existingState?.migrationName === migration.name && existingState.term === term) return existingState;
    const duplicationCount = migration.term === term ? 0 : 1;
    const slotState = {
      migrationName: migration.name,
      term,
      duplicationCount,
      cleanedCount: 0,
      isCleaning: false,
      inFlightCount: 0,
    };
    this.slotStates.set(slot, slotState);
    return slotState;
  }

  private async cleanUpSlot(slot: number, migration: SlotMigration, slotState: OpenSlotState): Promise<void> {
    const { cluster } = this;
    const isCurrent = () => {
      const access = cluster.migrations.getSlotAccess(slot);
      return access?.state === 'migrating' && this.getSlotState(slot, access.migration) === slotState;
    };
    slotState.isCleaning = true;
    for (let authFailureCount = 0; needsCleanup(slotState) && isCurrent();) {
      const { duplicationCount } = slotState;
      const credentials = authFailureCount % 2 === 0 ? this.context.getCredentials() : this.migrateCredentials;
      try {
        await this.sendDropRequests(slot, migration, credentials, isCurrent);
        slotState.cleanedCount = duplicationCount;
      } catch (error) {
        const { message } = error as Error;
        if (AUTH_ERROR.test(message) && ++authFailureCount === 2) {
          cluster.options.log.warn(
            `Writes to slot ${slot} wait until its target accepts primaryuser and primaryauth: ${message}`,
          );
        }
        await this.context.keyspace.platform.timers.sleep(RETRY_MS);
      }
    }
    slotState.isCleaning = false;
    this.onCleaned(migration.name);
  }

  private async sendDropRequests(
    slot: number,
    migration: SlotMigration,
    credentials: string[],
    isCurrent: () => boolean,
  ): Promise<void> {
    const { context } = this;
    const target = this.cluster.view.getPrimary(migration.peer);
    if (!target) throw new Error('the target has no primary');
    const connection = new TargetConnection(context.keyspace.platform.timers, context.connectToNode(target.address));
    const sendRequest = async (request: Request) => {
      const reply = await connection.sendRequest(request);
      if (reply instanceof ReplyError) throw reply;
    };
    try {
      connection.setIdleTimeout(IDLE_TIMEOUT_MS);
      if (credentials.length > 0) await sendRequest(['AUTH', ...credentials]);
      await sendRequest(buildSetNameRequest(slot));
      for (const db of context.keyspace.databases) {
        for (const keys of this.iterateKeyBatches(db, slot)) {
          // A key that the target has sent back must be committed here before its copy there is deleted.
          await context.commitTracker.waitForCommit(context.keyspace.log.head);
          if (!isCurrent() || !context.commitTracker.hasLease) throw new Error('this node may have been replaced');
          await sendRequest(['CLUSTER', 'SYNCSLOTS', 'DROP', String(slot), String(db.index), ...keys]);
        }
      }
    } finally {
      connection.close();
    }
  }

  private *iterateKeyBatches(db: Database, slot: number): Generator<string[]> {
    const entry = new Entry();
    for (let cursor = 0; db.store.getSlotSize(slot) > 0;) {
      const keys: string[] = [];
      cursor = db.store.scanSlot(slot, cursor, KEYS_PER_BATCH, (record) => keys.push(entry.open(record).getKeyText()));
      yield keys;
      if (cursor === 0) return;
    }
  }
}

/** Runs on the target. Closes the migration connections of `slot`, so that no RESTORE in transit on them runs. */
export function closeMigrationConnections(context: MigrationContext, slot: number, except?: Client): void {
  for (const client of context.listClients())
    if (client !== except && client.name === getConnectionName(slot)) client.connection?.destroy();
}

/** Handles `CLUSTER SYNCSLOTS DROP slot database key...` on the target. */
export function deleteOrphanKeys(
  { args, client, keyspace, effects, reply }: Call,
  context: MigrationContext,
  cluster: MigrationNode,
): void {
  if (args.count < 5) throw SYNTAX_ERROR;
  const slot = parseSlotArg(args, 3);
  const db = keyspace.databases[args.getIntInRange(4, 0, keyspace.databases.length - 1, SYNTAX_ERROR)];
  const { view, status } = cluster;
  if (!status.primary || view.getOwner(slot) === view.myShard || keyspace.hiddenSlots.has(slot)) throw NOT_A_TARGET;
  closeMigrationConnections(context, slot, client);
  effects.isPropagationOverridden = true;
  for (let index = 5; index < args.count; index++) {
    const entry = args.getSlot(index) === slot ? db.peek(args, index) : undefined;
    if (entry) db.deleteAndPropagate(entry, DEL_EVENT);
  }
  keyspace.unit.requireLogHead();
  client.requiresLease = true;
  reply.ok();
}
