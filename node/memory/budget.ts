/**
 * Accounting for the state that clients create on the JavaScript heap, such as subscriptions and ACL users.
 *
 * V8 aborts the process when its heap is full, so each kind of state has a budget: a share of V8's heap limit.
 * The shares add up to less than 4/5, which leaves the rest for running scripts. Each node has its own budgets, so
 * they protect only a process with one busy node.
 * Sizes are estimates: the length of each string plus a measured overhead.
 */
import { getHeapStatistics } from 'node:v8';
import { ReplyError } from '../protocol/errors.ts';

/** With a larger base, a Map or Set could reach V8's limit of 2^24 entries before its budget is used up. */
const MAX_BASE_BYTES = 16 * 2 ** 30;
/** A lower `maxmemory` does not reduce the budgets any further. */
const MIN_MAXMEMORY_BYTES = 128 * 2 ** 20;

export const HEAP_LIMIT_BYTES = Math.min(getHeapStatistics().heap_size_limit, MAX_BASE_BYTES);

export class MemoryBudget {
  usedBytes = 0;
  private readonly owner: MemoryBudgets;
  private readonly description: string;
  private readonly heapShare: number;
  private readonly maxmemoryShare: number;

  /** `description` names the state in the error of `checkCapacity`. */
  constructor(owner: MemoryBudgets, description: string, heapShare: number, maxmemoryShare = Number.POSITIVE_INFINITY) {
    this.owner = owner;
    this.description = description;
    this.heapShare = heapShare;
    this.maxmemoryShare = maxmemoryShare;
  }

  get limitBytes(): number {
    return Math.floor(Math.min(HEAP_LIMIT_BYTES * this.heapShare, this.owner.maxmemoryBytes * this.maxmemoryShare));
  }

  get isExceeded(): boolean {
    return this.usedBytes > this.limitBytes;
  }

  /** `deltaBytes` is negative for memory that was released. */
  addBytes(deltaBytes: number): void {
    this.usedBytes += deltaBytes;
    this.owner.usedBytes += deltaBytes;
  }

  /** Throws a ReplyError if `sizeBytes` more would exceed the limit. */
  checkCapacity(sizeBytes: number): void {
    if (sizeBytes <= 0 || this.usedBytes + sizeBytes <= this.limitBytes) return;
    throw new ReplyError(
      `OOM ${this.description} would exceed their limit of ${this.limitBytes} bytes: ` +
        `${this.usedBytes} are in use and this command needs ${sizeBytes}`,
    );
  }
}

/** The budgets of one node. */
export class MemoryBudgets {
  /** The sum over all budgets. */
  usedBytes = 0;
  maxmemoryBytes = Number.POSITIVE_INFINITY;
  readonly clientState = new MemoryBudget(
    this,
    'subscriptions, tracking prefixes, watched keys and blocking keys',
    1 / 4,
    1 / 2,
  );
  readonly trackingTable = new MemoryBudget(this, 'tracked keys', 1 / 8, 1 / 4);
  readonly aclUsers = new MemoryBudget(this, 'ACL users', 1 / 8);
  readonly localExpiry = new MemoryBudget(this, 'the names of expiring keys written on this replica', 1 / 16);
  readonly scriptCache = new MemoryBudget(this, 'cached scripts', 1 / 16, 1 / 4);
  readonly libraries = new MemoryBudget(this, 'libraries', 1 / 16);
  readonly partialValues = new MemoryBudget(this, 'the parsers of keys that arrive in chunks', 1 / 128, 1 / 16);
  readonly migratingKeys = new MemoryBudget(this, 'the key names of a request in a migrating slot', 1 / 64);
  readonly returnedKeys = new MemoryBudget(this, 'the names of keys sent back to the source of a slot', 1 / 64);

  /** Budgeted memory counts toward `maxmemory`, so the budgets are also a share of it: they must not displace all keys. */
  setMaxmemory(sizeBytes: number): void {
    this.maxmemoryBytes = sizeBytes === 0 ? Number.POSITIVE_INFINITY : Math.max(sizeBytes, MIN_MAXMEMORY_BYTES);
  }

  /** Creates the budget of the ACL log, or of one of the three command logs. */
  createLogBudget(): MemoryBudget {
    return new MemoryBudget(this, 'log entries', 1 / 64, 1 / 64);
  }
}
