/**
 * Enforces `--max-memory-mb`, the limit on the memory that all clients use together.
 *
 * State lives on the JavaScript heap and is reserved before it is created, so the command that would exceed the limit
 * gets an error. Buffers grow without a command to reject, so the clients with the largest buffers are closed.
 */
import assert from 'node:assert';
import { getHeapStatistics } from 'node:v8';
import type { Args } from '../../node/protocol/args.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import type { BackendWatcher } from '../core/index.ts';

/** Estimates the objects behind one subscription, tracking prefix or blocking key, and the copies of its name. */
const ENTRY_BYTES = 1024;
const NAME_COPY_COUNT = 3;

export type StateKind = 'subscriptions' | 'tracking prefixes' | 'blocking keys';

interface BufferOwner {
  readonly bufferedBytes: number;
  readonly client: { close(reason: string): void };
}

export function estimateEntryBytes(nameBytes: number): number {
  return ENTRY_BYTES + NAME_COPY_COUNT * nameBytes;
}

/** Returns the estimated size of one entry for each argument from index `first` on. */
export function estimateArgumentBytes(args: Args, first: number): number {
  let totalBytes = 0;
  for (let index = first; index < args.count; index++) totalBytes += estimateEntryBytes(args.getSize(index));
  return totalBytes;
}

export class ClientMemory implements BackendWatcher {
  readonly maxStateBytes: number;
  stateBytes = 0;
  private readonly maxBytes: number;
  private readonly owners: ReadonlyMap<number, BufferOwner>;

  constructor(maxBytes: number, owners: ReadonlyMap<number, BufferOwner>) {
    this.maxBytes = maxBytes;
    this.maxStateBytes = Math.floor(Math.min(maxBytes / 4, getHeapStatistics().heap_size_limit / 3));
    this.owners = owners;
  }

  runMaintenance(): void {
    let excessBytes = this.stateBytes - this.maxBytes;
    for (const { bufferedBytes } of this.owners.values()) excessBytes += bufferedBytes;
    if (excessBytes <= 0) return;
    for (const { bufferedBytes, client } of [...this.owners.values()].sort(
      (a, b) => b.bufferedBytes - a.bufferedBytes,
    )) {
      client.close(`clients exceeded --max-memory-mb, and its buffers were the largest, with ${bufferedBytes} bytes`);
      excessBytes -= bufferedBytes;
      if (excessBytes <= 0) return;
    }
  }
}

/** Accounts for one client's state. A client may use half of the limit, so that it cannot lock out the others. */
export class StateAccount {
  private readonly memory: ClientMemory;
  private readonly bytesByKind: Record<StateKind, number> = {
    subscriptions: 0,
    'tracking prefixes': 0,
    'blocking keys': 0,
  };
  private totalBytes = 0;
  private isClosed = false;

  constructor(memory: ClientMemory) {
    this.memory = memory;
  }

  get(kind: StateKind): number {
    return this.bytesByKind[kind];
  }

  /** Throws a ReplyError if the state of `kind` cannot grow by `addedBytes`. */
  checkCapacity(kind: StateKind, addedBytes: number): void {
    const { maxStateBytes, stateBytes } = this.memory;
    const isOverOwnLimit = this.totalBytes + addedBytes > maxStateBytes / 2;
    if (addedBytes <= 0 || (!isOverOwnLimit && stateBytes + addedBytes <= maxStateBytes)) return;
    const limit = isOverOwnLimit
      ? `${Math.floor(maxStateBytes / 2)} bytes for one client`
      : `${maxStateBytes} bytes for all clients`;
    throw new ReplyError(`OOM too many ${kind}: the router's --max-memory-mb allows a state of ${limit}`);
  }

  /** Sets the size of the state of `kind`, or throws as `checkCapacity` does. */
  resize(kind: StateKind, sizeBytes: number): void {
    if (this.isClosed) return;
    assert(sizeBytes >= 0, 'the size of a client state is negative');
    const addedBytes = sizeBytes - this.bytesByKind[kind];
    this.checkCapacity(kind, addedBytes);
    this.bytesByKind[kind] = sizeBytes;
    this.totalBytes += addedBytes;
    this.memory.stateBytes += addedBytes;
  }

  close(): void {
    if (!this.isClosed) this.memory.stateBytes -= this.totalBytes;
    this.isClosed = true;
  }
}
