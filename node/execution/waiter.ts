/**
 * The state of a blocked client. A client reuses its Waiter, with the argument buffer and the timer: a queue worker
 * blocks once for each job, and allocating them was half the cost of blocking.
 */

import assert from 'node:assert';
import type { DataType } from '../keyspace/data-type.ts';
import type { Platform, Timer } from '../platform/platform.ts';
import { type Args, ArgsBuilder } from '../protocol/args.ts';
import { MAX_TIMER_MS } from '../protocol/timers.ts';
import { type Call, NO_SLOT } from './call.ts';
import type { Client, Suspension } from './client.ts';
import type { Command } from './command.ts';
import type { RegisteredKey } from './key-registry.ts';

export interface BlockOptions {
  /** The client is unblocked when one of its keys holds this type. */
  type: DataType;
  /** The keys are `keyCount` arguments from index `firstKey` on. */
  firstKey: number;
  keyCount: number;
  /** 0 means no timeout. On timeout the reply is a null array. */
  timeoutMs: number;
  /** Also unblocks the client when a key is deleted or changes type, which XREADGROUP reports as an error. */
  wakesOnDeletion?: boolean;
  /** Replaces the arguments when the command runs again, as XREAD does to resolve `$`. Must own its memory. */
  rerunArgs?: Args;
}

export interface WaiterOwner {
  /** Removes `waiter` from its keys, and calls `waiter.end`. */
  remove(waiter: Waiter): void;
  /** Called when the waiter's timer fires. The timer may be early, or belong to an earlier wait. */
  onTimer(waiter: Waiter): void;
}

const MAX_RETAINED_BYTES = 1024;
const NEVER_MS = Number.POSITIVE_INFINITY;

export class Waiter implements Suspension {
  readonly isOpenEnded = true;
  readonly client: Client;
  isWaiting = false;
  /** This and the following fields describe the current wait. */
  command!: Command;
  blockOptions!: BlockOptions;
  args: Args;
  /** The slot of its keys, in a cluster. */
  slot = NO_SLOT;
  readonly keys: RegisteredKey<Waiter>[] = [];
  /** The same keys, if `wakesOnDeletion` is set. */
  readonly deletionKeys: RegisteredKey<Waiter>[] = [];
  private readonly owner: WaiterOwner;
  private readonly platform: Platform;
  /** Initially empty, since the initial buffer of a builder would pin a 64 KiB slab of Node's pool. */
  private argsBuilder = new ArgsBuilder(0);
  private deadlineMs = NEVER_MS;
  private timer: Timer | undefined = undefined;
  private timerAtMs = NEVER_MS;

  constructor(client: Client, owner: WaiterOwner) {
    this.client = client;
    this.owner = owner;
    this.platform = client.call.keyspace.platform;
    this.args = this.argsBuilder.args;
  }

  get hasDeadline(): boolean {
    return this.deadlineMs !== NEVER_MS;
  }

  get sizeBytes(): number {
    return this.args.buf.size + this.args.ranges.byteLength;
  }

  begin({ args, slot }: Call, command: Command, blockOptions: BlockOptions): void {
    assert(!this.isWaiting, 'a client cannot block twice');
    this.isWaiting = true;
    this.command = command;
    this.blockOptions = blockOptions;
    this.slot = slot;
    this.args = blockOptions.rerunArgs ?? this.argsBuilder.reset().addAll(args).args;
    if (blockOptions.timeoutMs === 0) return;
    this.deadlineMs = this.platform.clock.readMonotonicMs() + blockOptions.timeoutMs;
    this.scheduleTimer();
  }

  end(): void {
    this.isWaiting = false;
    this.deadlineMs = NEVER_MS;
    if (this.sizeBytes <= MAX_RETAINED_BYTES) return;
    this.argsBuilder = new ArgsBuilder(0);
    this.args = this.argsBuilder.args;
    this.blockOptions.rerunArgs = undefined;
  }

  abort(): void {
    this.owner.remove(this);
  }

  /** Returns true if the deadline has passed. Otherwise schedules the timer for the deadline. */
  checkDeadline(): boolean {
    if (this.platform.clock.readMonotonicMs() >= this.deadlineMs) return true;
    this.scheduleTimer();
    return false;
  }

  stopTimer(): void {
    this.timer?.cancel();
    this.timerAtMs = NEVER_MS;
  }

  private scheduleTimer(): void {
    if (this.timerAtMs <= this.deadlineMs) return;
    this.timer?.cancel();
    this.timerAtMs = this.deadlineMs;
    const delayMs = Math.min(Math.ceil(this.deadlineMs - this.platform.clock.readMonotonicMs()), MAX_TIMER_MS);
    this.timer = this.platform.timers.setTimeout(() => {
      this.timerAtMs = NEVER_MS;
      this.owner.onTimer(this);
    }, delayMs);
  }
}
