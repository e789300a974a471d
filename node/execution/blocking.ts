/**
 * Clients that wait for keys: BLPOP, BZPOPMIN, XREAD and similar commands.
 *
 * A handler that finds no data ends with
 *
 *     if (!blocking.block(call, { type, firstKey, keyCount, timeoutMs })) reply.nullArray();
 *
 * A change to one of the keys marks it as ready. Once the unit that made the change
 * is in the log, its waiters are taken oldest first, and each one's command is
 * dispatched again, as a unit of its own. So a handler has one path, and must
 * record its effects on that path. If it finds nothing again and calls `block`, the client
 * keeps its queue position and its deadline.
 */

import type { Database } from '../keyspace/database.ts';
import type { Entry } from '../keyspace/entry.ts';
import type { KeyListener } from '../keyspace/events.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import type { ReplyError } from '../protocol/errors.ts';
import type { Int64 } from '../protocol/numbers.ts';
import type { PushCommand } from '../protocol/pop-restore.ts';
import { AdmissionResult } from './admission.ts';
import type { Call } from './call.ts';
import type { Client } from './client.ts';
import type { Executor } from './executor.ts';
import { KeyRegistry, type RegisteredKey } from './key-registry.ts';
import type { Stats } from './stats.ts';
import { type BlockOptions, Waiter, type WaiterOwner } from './waiter.ts';

const RETRY_POSTPONED_MS = 10;

export class Blocking implements KeyListener, WaiterOwner {
  clientCount = 0;
  readonly ignoresMetadata = true;
  private readonly keyspace: Keyspace;
  private readonly executor: Executor;
  private readonly stats: Stats;
  /** One Waiter for each connected client that has blocked at least once. */
  private readonly waiters = new Map<Client, Waiter>();
  private readonly waitersByKey = new KeyRegistry<Waiter>(({ client }) => client);
  private readonly deletionWaitersByKey = new KeyRegistry<Waiter>(({ client }) => client);
  /** The changed keys whose waiters have not been served yet, in the order of their changes. */
  private readonly readyKeys: RegisteredKey<Waiter>[] = [];

  constructor(keyspace: Keyspace, executor: Executor, stats: Stats) {
    this.keyspace = keyspace;
    this.executor = executor;
    this.stats = stats;
  }

  get timedClientCount(): number {
    return [...this.waiters.values()].filter((waiter) => waiter.hasDeadline).length;
  }

  get keyCount(): number {
    return this.waitersByKey.size;
  }

  get deletionKeyCount(): number {
    return this.deletionWaitersByKey.size;
  }

  isBlocked(client: Client): boolean {
    return this.waiters.get(client)?.isWaiting === true;
  }

  /** Blocks the client without a reply. Returns false if `call` cannot suspend; the handler must then reply. */
  block(call: Call, blockOptions: BlockOptions): boolean {
    if (!call.canSuspend) return false;
    const waiter = this.waiters.get(call.client) ?? this.createWaiter(call.client);
    if (!waiter.isWaiting) this.add(waiter, call, blockOptions);
    call.client.suspend(waiter);
    // The executor is about to count this attempt, but a command is counted only once, when it completes.
    this.addCallCount(waiter, -1);
    return true;
  }

  /**
   * Records a blocking pop whose reply starts at `replyStart`, so that `push` can undo it if the reply is never sent.
   */
  recordPop(call: Call, push: PushCommand, replyStart: number, expiresAtMs: Int64 | undefined): void {
    const { client, db, reply } = call;
    if (!call.canSuspend || client.skippedReplyCount > 0) return;
    const bytes = Buffer.allocUnsafe(reply.size - replyStart);
    reply.buf.bytes.copy(bytes, 0, replyStart, reply.size);
    client.connection?.recordPop({
      push,
      dbIndex: db.index,
      expiresAtMs,
      reply: bytes,
      wasBlocked: this.isBlocked(client),
    });
  }

  /** Unblocks `client` with `error`, or else with the timeout reply. Returns false if it was not blocked. */
  unblock(client: Client, error?: ReplyError): boolean {
    const waiter = this.waiters.get(client);
    if (!waiter?.isWaiting) return false;
    this.remove(waiter);
    this.addCallCount(waiter, 1);
    // The timeout reply shows that the keys are still empty, so it is a read of them.
    if (error === undefined) {
      client.requiresLease = true;
      client.requireLogHead();
    } else waiter.command.stats.failedCalls++;
    client.resume(() => (error === undefined ? client.reply.nullArray() : client.replyError(error)));
    return true;
  }

  /** Unblocks each waiter for which `getError` returns an error, as after a slot migration or a demotion. */
  failWaiters(getError: (waiter: Waiter) => ReplyError | undefined): void {
    for (const waiter of this.waiters.values()) {
      const error = waiter.isWaiting ? getError(waiter) : undefined;
      if (error !== undefined) this.unblock(waiter.client, error);
    }
  }

  onKeyChanged(db: Database, entry: Entry): void {
    const key = this.waitersByKey.find(db.index, entry);
    if (key !== undefined) this.markReady(key);
  }

  onKeysReplaced(db: Database): void {
    for (const key of this.waitersByKey.listKeys(db.index)) this.markReady(key);
  }

  remove(waiter: Waiter): void {
    if (!waiter.isWaiting) return;
    waiter.end();
    this.waitersByKey.removeFromAll(waiter.keys, waiter);
    this.deletionWaitersByKey.removeFromAll(waiter.deletionKeys, waiter);
    if (--this.clientCount === 0) this.keyspace.removeListener(this);
  }

  onTimer(waiter: Waiter): void {
    // A yielded script may still push to one of its keys.
    this.executor.runOrDefer(() => waiter.checkDeadline() && this.unblock(waiter.client));
  }

  private createWaiter(client: Client): Waiter {
    const waiter = new Waiter(client, this);
    this.waiters.set(client, waiter);
    client.onReset(() => {
      this.remove(waiter);
      waiter.stopTimer();
      this.waiters.delete(client);
    });
    return waiter;
  }

  private add(waiter: Waiter, call: Call, blockOptions: BlockOptions): void {
    const { args, db } = call;
    const sizeBytes = this.waitersByKey.estimateBytes(args, blockOptions.firstKey, blockOptions.keyCount);
    call.client.checkStateCapacity(blockOptions.wakesOnDeletion ? 2 * sizeBytes : sizeBytes);
    waiter.begin(call, this.executor.resolve(args), blockOptions);
    if (this.clientCount++ === 0) this.keyspace.addListener(this);
    for (let index = blockOptions.firstKey; index < blockOptions.firstKey + blockOptions.keyCount; index++) {
      this.waitersByKey.addToList(waiter.keys, db.index, args, index, waiter);
      if (blockOptions.wakesOnDeletion)
        this.deletionWaitersByKey.addToList(waiter.deletionKeys, db.index, args, index, waiter);
    }
  }

  private addCallCount({ client, command }: Waiter, callCountDelta: number): void {
    client.commandCount += callCountDelta;
    command.stats.calls += callCountDelta;
    this.stats.commands += callCountDelta;
  }

  private markReady(key: RegisteredKey<Waiter>): void {
    if (key.isMarked) return;
    key.isMarked = true;
    if (this.readyKeys.push(key) === 1) this.keyspace.unit.defer(this.serveReadyKeys);
  }

  /** A served command may make more keys ready, which are appended. Its changes to the current key are ignored. */
  private readonly serveReadyKeys = (): void => {
    this.executor.refreshTime();
    for (const key of this.readyKeys) {
      this.serveKey(key);
      key.isMarked = false;
    }
    while (this.readyKeys.length > 0) this.readyKeys.pop();
  };

  private serveKey(key: RegisteredKey<Waiter>): void {
    const db = this.keyspace.databases[key.dbIndex];
    for (const waiter of key.waiters) {
      const { blockOptions } = waiter;
      // The lookup may expire the key, so it is a unit of its own.
      const type = this.executor.runUnit(() => db.peek(key.args, 0)?.type);
      // Returning early keeps the cost of a push independent of the number of blocked clients.
      if (type === undefined && this.deletionWaitersByKey.findArg(db.index, key.args, 0) === undefined) return;
      if (type !== blockOptions.type && !blockOptions.wakesOnDeletion) continue;
      if (this.rerun(waiter) === AdmissionResult.Postpone) return this.retryLater(key);
    }
  }

  /** The command passes admission again, since permissions or slots may have changed. */
  private rerun(waiter: Waiter): AdmissionResult {
    const { client } = waiter;
    const { call } = client;
    const { args } = call;
    call.args = waiter.args;
    client.resume();
    const admissionResult = this.executor.dispatch(client, waiter.command);
    call.args = args;
    if (admissionResult === AdmissionResult.Postpone) {
      // The guard would resume the connection, which no longer has this request, so the client stays blocked instead.
      client.suspension?.abort();
      client.suspend(waiter);
    } else if (client.suspension === undefined) {
      this.remove(waiter);
      client.activeAtMs = this.keyspace.unit.nowMs;
      client.connection?.flushSoon();
    }
    return admissionResult;
  }

  private retryLater(key: RegisteredKey<Waiter>): void {
    const { executor } = this;
    this.keyspace.platform.timers.setTimeout(
      () => executor.runOrDefer(() => executor.runUnit(() => this.markReady(key))),
      RETRY_POSTPONED_MS,
    );
  }
}
