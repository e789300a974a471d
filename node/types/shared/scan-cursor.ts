/**
 * The cursor of SCAN, HSCAN, SSCAN and ZSCAN: a position in hash order, and a tag that identifies that order.
 *
 *   | tag, high bits | slot (cluster keyspace only) | hash, high bits | tag, low bits |
 *   | 9 or 16        | 14                           | 18              | 12            |
 *
 * Each process orders an index by its own secret hash. The tag holds a random id of that order, and any other
 * process restarts the index, so a failover, a migration or a restart repeats elements and skips none. The start
 * of a slot is the same position in every order, and has tag 0.
 *
 * The tag also counts those restarts. A client that sends each page to another replica would restart forever,
 * so past MAX_RESTARTS the index is returned in one page.
 *
 * A cursor is below 2^53, so a double holds it. Without a slot it is below 10^14, so Lua's `tostring` does too.
 */
import { HASH_LIMIT, hashOrderId } from '../../memory/hash.ts';
import { SCAN_ALIGNMENT } from '../../memory/hash-index.ts';

const MAX_RESTARTS = 4;
/**
 * The state of a cursor in the keys that a key-by-key migration has already transferred. Lower states are restart
 * counts.
 */
const IMPORT_STATE = MAX_RESTARTS + 1;
/** The tag of every hash order is higher than this. */
const RESTART_TAG = 1;

export class ScanCursor {
  readonly slot: number;
  readonly hash: number;
  readonly isAtImportTarget: boolean;
  private readonly positionLimit: number;
  private readonly orderCount: number;
  private readonly tag: number;

  /** `slotCount` is 1 for a collection, and for the keyspace outside a cluster. */
  constructor(value: number, slotCount = 1) {
    this.positionLimit = slotCount * HASH_LIMIT;
    const highTagCount = Math.min(2 ** 53 / this.positionLimit, 2 ** 16);
    this.orderCount = Math.floor((highTagCount * SCAN_ALIGNMENT) / (IMPORT_STATE + 1));
    this.tag = (Math.floor(value / this.positionLimit) % highTagCount) * SCAN_ALIGNMENT + (value % SCAN_ALIGNMENT);
    this.slot = Math.floor(value / HASH_LIMIT) % slotCount;
    this.hash = (value % HASH_LIMIT) - (value % SCAN_ALIGNMENT);
    this.isAtImportTarget = Math.floor(this.tag / this.orderCount) >= IMPORT_STATE;
  }

  hasOrder(orderId: number): boolean {
    return this.tag % this.orderCount === this.toTag(orderId, 0);
  }

  /**
   * Returns the hash at which the index of `slot` is resumed, and whether the page must reach the end of that index.
   */
  resume(orderId = hashOrderId): { hash: number; isUnbounded: boolean } {
    return {
      hash: this.isResumable(orderId) ? this.hash : 0,
      isUnbounded: this.countRestarts(orderId) > MAX_RESTARTS,
    };
  }

  /** Returns the cursor for `position`, which is slot x HASH_LIMIT + hash. It is 0 at the end of the last slot. */
  advanceTo(position: number, orderId = hashOrderId): number {
    if (position % HASH_LIMIT === 0) return position % this.positionLimit;
    const restartCount = Math.floor(position / HASH_LIMIT) === this.slot ? this.countRestarts(orderId) : 0;
    return this.encode(position, this.toTag(orderId, restartCount));
  }

  /** Returns the cursor for `hash` among the keys of `slot` that are on the target of its migration. */
  advanceAtImportTarget(hash: number, orderId: number): number {
    return this.encode(this.slot * HASH_LIMIT + hash, this.toTag(orderId, IMPORT_STATE));
  }

  /** Returns the cursor that restarts `slot`. It is not 0, even for slot 0. */
  restartSlot(): number {
    return this.encode(this.slot * HASH_LIMIT, RESTART_TAG);
  }

  private isResumable(orderId: number): boolean {
    return !this.isAtImportTarget && (this.hasOrder(orderId) || this.hasOrder(hashOrderId));
  }

  private countRestarts(orderId: number): number {
    if (this.tag === 0 || this.isAtImportTarget) return 0;
    return Math.floor(this.tag / this.orderCount) + (this.isResumable(orderId) ? 0 : 1);
  }

  private toTag(orderId: number, state: number): number {
    return state * this.orderCount + RESTART_TAG + 1 + (orderId % (this.orderCount - RESTART_TAG - 1));
  }

  private encode(position: number, tag: number): number {
    return Math.floor(tag / SCAN_ALIGNMENT) * this.positionLimit + position + (tag % SCAN_ALIGNMENT);
  }
}
