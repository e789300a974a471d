/**
 * One client's transaction, from MULTI to EXEC.
 *
 * Each command passes the admission checks twice: when it is queued, and again just
 * before EXEC, since memory, slots and roles may have changed. All then run inside
 * EXEC's own unit, so they see the same time and are logged atomically.
 */

import assert from 'node:assert';
import { AdmissionResult } from '../execution/admission.ts';
import { type Call, NO_SLOT } from '../execution/call.ts';
import type { Client, Interceptor } from '../execution/client.ts';
import type { Command } from '../execution/command.ts';
import { CROSS_SLOT, type Executor } from '../execution/executor.ts';
import type { Job } from '../keyspace/background.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import { isNearlyFull, OUT_OF_ADDRESSES } from '../memory/heap.ts';
import type { Args } from '../protocol/args.ts';
import { MAX_BUFFER_BYTES } from '../protocol/buffer-pool.ts';
import { ReplyError } from '../protocol/errors.ts';
import { parseInt64 } from '../protocol/numbers.ts';
import { CommandQueue } from './command-queue.ts';
import type { Watches } from './watches.ts';

const EXEC_ABORTED = new ReplyError('EXECABORT Transaction discarded because of previous errors.');
/** Cluster clients handle these errors, so EXEC returns them unchanged. */
const ROUTING_ERROR = /^(MOVED|ASK|TRYAGAIN|CROSSSLOT|CLUSTERDOWN) /;
const REPLY_DROPPED = new ReplyError('ERR the transaction ran, but its reply would be larger than 2 GB');
/** Each command starts with at least this much free reply capacity, so that a short reply or an error always fits. */
const MIN_FREE_BYTES = 64 * 1024;
/** Some commands, such as SPOP, log far more than their own bytes, and a unit must fit one buffer of 2 GB. */
const MAX_EXTRA_LOG_BYTES = 512 * 1024 * 1024;
const TOO_MANY_WRITES = new ReplyError('ERR the writes of this transaction exceed its own size by 512 MB');
const MAX_POOL_SIZE = 64;

export interface TransactionContext {
  readonly executor: Executor;
  readonly keyspace: Keyspace;
  readonly watches: Watches;
  /** Finished transactions, kept for reuse. */
  readonly pool: Transaction[];
}

export function getTransaction({ interceptor }: Client): Transaction | undefined {
  return interceptor instanceof Transaction ? interceptor : undefined;
}

export function beginTransaction(context: TransactionContext, client: Client): void {
  const transaction = context.pool.pop() ?? new Transaction(context);
  assert(transaction.queue.count === 0, 'a pooled transaction must have an empty queue');
  transaction.previousInterceptor = client.interceptor;
  transaction.dbIndex = client.db.index;
  client.interceptor = transaction;
  client.onReset(discardTransaction);
}

function discardTransaction(client: Client): void {
  getTransaction(client)?.discard(client);
}

function bypassesQueue({ name }: Command): boolean {
  return name === 'exec' || name === 'discard' || name === 'quit' || name === 'reset';
}

export class Transaction implements Interceptor {
  readonly queue = new CommandQueue();
  /** The client's interceptor before MULTI. */
  previousInterceptor: Interceptor | undefined = undefined;
  /** The database in which the next checked command would run, given the queued SELECTs before it. */
  dbIndex = 0;
  private readonly context: TransactionContext;
  private hasErrors = false;
  private replyStart = 0;
  private dropsReplies = false;

  constructor(context: TransactionContext) {
    this.context = context;
  }

  admit(call: Call, command: Command): AdmissionResult {
    if (command.name === 'exec') return this.admitQueued(call);
    if (command.isNoMulti) {
      throw new ReplyError(`ERR Command '${command.name}' not allowed inside a transaction`);
    }
    return AdmissionResult.Run;
  }

  intercept({ args, client, reply }: Call, command: Command): boolean {
    if (bypassesQueue(command)) return false;
    const maxBytes = Math.min(client.connection?.maxInputBytes ?? MAX_BUFFER_BYTES, MAX_BUFFER_BYTES);
    this.trackSelect(command, args);
    if (this.hasErrors || this.queue.add(command, args, maxBytes)) {
      reply.rawText('+QUEUED\r\n');
    } else client.connection?.dropForInput();
    return true;
  }

  onRejected(client: Client, command: Command | undefined, error: ReplyError): ReplyError {
    this.hasErrors = true;
    if (command?.name !== 'exec') return error;
    this.discard(client);
    if (ROUTING_ERROR.test(error.message)) return error;
    return new ReplyError(`EXECABORT Transaction discarded because of: ${error.message.replace(/^ERR /, '')}`);
  }

  exec(call: Call): void {
    const { client, reply } = call;
    const { hasErrors } = this;
    const isWatchDirty = this.context.watches.isDirty(client);
    // Checking the watched keys is a read of them, regardless of the queued commands.
    client.requiresLease ||= this.context.watches.getKeyCount(client) > 0;
    // This must come first, because a queued command may subscribe or close the connection.
    this.detachFromClient(client);
    if (!hasErrors && !isWatchDirty) this.runQueued(call);
    if (call.continuation === undefined) this.finish();
    else call.continuation = this.continueQueued(call, call.continuation);
    if (hasErrors) throw EXEC_ABORTED;
    if (!isWatchDirty) return;
    // This reply reveals another client's write.
    call.unit.requireLogHead();
    reply.nullArray();
  }

  discard(client: Client): void {
    this.detachFromClient(client);
    this.recycle();
  }

  private admitQueued(call: Call): AdmissionResult {
    const { queue } = this;
    const { args, client, db } = call;
    let slot = NO_SLOT;
    this.dbIndex = call.db.index;
    call.args = queue.rewind();
    try {
      for (let command = queue.next(); command !== undefined; command = queue.next()) {
        if (this.context.executor.admit(call, command) === AdmissionResult.Postpone) return AdmissionResult.Postpone;
        this.trackSelect(command, call.args);
        client.db = this.context.keyspace.databases[this.dbIndex];
        if (slot === NO_SLOT) slot = call.slot;
        else if (call.slot !== NO_SLOT && call.slot !== slot && !call.keyspace.allowsCrossSlot) throw CROSS_SLOT;
      }
    } finally {
      call.args = args;
      client.db = db;
    }
    call.slot = slot;
    return AdmissionResult.Run;
  }

  private trackSelect({ name }: Command, args: Args): void {
    if (name !== 'select') return;
    const index = Number(parseInt64(args.buf, args.getStart(1), args.getSize(1)));
    if (this.context.keyspace.databases[index] !== undefined) this.dbIndex = index;
  }

  private runQueued(call: Call): void {
    const { queue } = this;
    const { args } = call;
    this.replyStart = call.reply.size;
    call.reply.array(queue.count);
    call.args = queue.rewind();
    call.canSuspend = false;
    for (let command = queue.next(); command !== undefined; command = queue.next()) {
      this.runCommand(call, command);
      if (call.continuation !== undefined) break;
    }
    call.args = args;
    call.canSuspend = call.continuation === undefined;
  }

  /** Completes a queued script that has yielded, and then runs the remaining commands. */
  private *continueQueued(call: Call, continuation: Job): Job {
    yield* continuation;
    for (let command = this.queue.next(); command !== undefined; command = this.queue.next()) {
      call.args = this.queue.args;
      this.runCommand(call, command);
      const { continuation: next } = call;
      call.continuation = undefined;
      if (next !== undefined) yield* next;
    }
    call.canSuspend = true;
    this.finish();
  }

  /** A full reply buffer must not abort the transaction, so the remaining commands run with their replies discarded. */
  private runCommand(call: Call, command: Command): void {
    this.dropsReplies ||= call.reply.remainingBytes < MIN_FREE_BYTES;
    if (this.dropsReplies) call.reply.size = this.replyStart;
    if (command.isWrite && call.effects.sizeBytes > this.queue.sizeBytes + MAX_EXTRA_LOG_BYTES) {
      call.client.replyError(TOO_MANY_WRITES, call.reply);
    } else if (command.isDenyOom && isNearlyFull()) {
      // EXEC checked memory once, before any of the queued commands had allocated.
      call.client.replyError(OUT_OF_ADDRESSES, call.reply);
    } else this.context.executor.execute(call, command);
  }

  private finish(): void {
    const { dropsReplies } = this;
    this.recycle();
    if (dropsReplies) throw REPLY_DROPPED;
  }

  private detachFromClient(client: Client): void {
    client.interceptor = this.previousInterceptor;
    this.context.watches.unwatch(client);
  }

  private recycle(): void {
    this.queue.clear();
    this.hasErrors = this.dropsReplies = false;
    const { pool } = this.context;
    if (pool.length < MAX_POOL_SIZE) pool.push(this);
  }
}
