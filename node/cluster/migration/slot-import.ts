/** The target side of an atomic migration: applies the source's batches to slots that are hidden from clients. */

import type { Call } from '../../execution/call.ts';
import { Client } from '../../execution/client.ts';
import { Origin } from '../../keyspace/execution-unit.ts';
import { Args } from '../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { findKeyIndexes } from '../../protocol/key-specs.ts';
import { SLOT_COUNT } from '../../protocol/slot.ts';
import { findLibraryName } from '../../scripting/libraries.ts';
import { replyAfter } from '../command-spec.ts';
import { listSlots } from '../protocol/topology/slot-ranges.ts';
import type { MigrationContext } from './context.ts';
import type { MigrationCoordinator } from './coordinator.ts';
import { deleteOrphanKeys } from './orphan-keys.ts';
import { findMigrationByName } from './record-queries.ts';
import { parseRequests } from './requests.ts';
import type { MigrationNode } from './slot-migrations.ts';

const NO_IMPORT = new ReplyError('ERR No such import is open on this connection');
const NOT_IMPORTED = new ReplyError('ERR A batch may only write to the slots that are being imported');
const DELETION_TIMEOUT_MS = 50_000;
/** The source learns of the import from this shard's record, possibly before this node's journal lists it. */
const JOURNAL_TIMEOUT_MS = 1000;

interface ImportSession {
  readonly name: string;
  readonly coordinator: MigrationCoordinator | undefined;
  readonly slots: Uint8Array;
}

export class SlotImport {
  private readonly context: MigrationContext;
  private readonly cluster: MigrationNode;
  /** A separate client runs the batches, so that its SELECT and its replies affect no connection. */
  private readonly batchClient: Client;
  private readonly sessions = new WeakMap<Client, ImportSession>();
  /** An import accepts one connection only: a second could not know which batches the first has applied. */
  private readonly startedEntries = new WeakSet<object>();

  constructor(context: MigrationContext, cluster: MigrationNode) {
    this.context = context;
    this.cluster = cluster;
    this.batchClient = new Client(context.keyspace, context.stats);
    this.batchClient.call.canSuspend = false;
  }

  /** Handles CLUSTER SYNCSLOTS. */
  handleSyncSlots(call: Call): void {
    const { args, client, reply, keyspace } = call;
    if (args.is(2, 'DROP')) return deleteOrphanKeys(call, this.context, this.cluster);
    if (args.count !== 4) throw SYNTAX_ERROR;
    if (args.is(2, 'START')) {
      const name = args.getExcerpt(3);
      return replyAfter(call, () => this.start(client, name));
    }
    if (!args.is(2, 'APPLY') && !args.is(2, 'LIBRARY')) throw SYNTAX_ERROR;
    const session = this.sessions.get(client);
    // The session is restored only on success, so no batch runs after a failed one.
    this.sessions.delete(client);
    if (!session || !call.canSuspend) throw NO_IMPORT;
    this.checkOpen(session);
    if (args.is(2, 'APPLY')) this.applyBatch(args, session);
    else this.addLibrary(args.getText(3));
    this.sessions.set(client, session);
    keyspace.unit.requireLogHead();
    // One batch per event loop iteration: the disk and the replicas process it while this node applies the next.
    client.waitFor(this.context.keyspace.platform.timers.yieldToEventLoop(), () => reply.ok());
  }

  private async start(client: Client, name: string): Promise<void> {
    const { cluster } = this;
    const { journal } = cluster.migrations;
    await cluster.waitUntil(() => journal.entries.has(name), JOURNAL_TIMEOUT_MS);
    const session = { name, coordinator: cluster.migrations.coordinator, slots: new Uint8Array(SLOT_COUNT) };
    const entry = journal.entries.get(name);
    if (!entry || this.startedEntries.has(entry)) throw NO_IMPORT;
    this.checkOpen(session);
    this.startedEntries.add(entry);
    const { ranges } = entry.migration;
    if (!(await cluster.waitUntil(() => cluster.migrations.store.deleteHiddenKeys(ranges), DELETION_TIMEOUT_MS))) {
      throw new ReplyError('ERR The old keys of these slots could not be deleted');
    }
    for (const slot of listSlots(ranges)) session.slots[slot] = 1;
    this.sessions.set(client, session);
  }

  private checkOpen({ name, coordinator }: ImportSession): void {
    const { migrations, view } = this.cluster;
    const migration = findMigrationByName(view.myShard, name);
    if (
      migration?.side !== 'target' ||
      migration.stage !== 'open' ||
      coordinator !== migrations.coordinator ||
      migration.term !== coordinator?.term
    ) {
      throw NO_IMPORT;
    }
    const abortRequest = migrations.journal.entries.get(name)?.abortRequest;
    if (abortRequest) throw new ReplyError(`ERR ${abortRequest.reason}`);
  }

  private applyBatch(batch: Args, { slots }: ImportSession): void {
    const { keyspace, commands, executor } = this.context;
    const isImported = (slot: number) => slots[slot] === 1 && keyspace.hiddenSlots.has(slot);
    // Only the source expires keys.
    executor.runWithOrigin(Origin.Primary, () => {
      for (const args of parseRequests(batch.buf, batch.getStart(3), batch.getStart(3) + batch.getSize(3))) {
        const command = commands.original.find(args);
        if (!command?.acceptsArgCount(args.count)) throw commands.original.createLookupError(args, command);
        const indexes = command.isWrite ? findKeyIndexes(command.keys, args) : [];
        const hasOnlyImportedKeys = indexes.length > 0 && indexes.every((index) => isImported(args.getSlot(index)));
        if (!hasOnlyImportedKeys && command.name !== 'select') throw NOT_IMPORTED;
        this.runCommand(args);
      }
    });
  }

  /** An existing library of the same name is kept, since this node's own slots may depend on it. */
  private addLibrary(code: string): void {
    if (!this.context.libraries.has(findLibraryName(code) ?? '')) this.runCommand(Args.of('FUNCTION', 'LOAD', code));
  }

  private runCommand(args: Args): void {
    const { commands, executor } = this.context;
    const { call, reply } = this.batchClient;
    const command = commands.original.find(args);
    call.args = args;
    const failure = command && executor.execute(call, command);
    reply.size = 0;
    if (failure) throw failure;
  }
}
