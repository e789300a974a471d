/** The migration coordinator's interface to the keys on this node. */
import type { NodeRecord, SlotMigration, SlotRange } from '../protocol/topology/records.ts';

/** The transfer of the keys of one atomic migration to its target. */
export interface Transfer {
  /** `caught-up`: little is left to send. `delivered`: the target has committed every write that preceded `finish`. */
  readonly state: 'copying' | 'caught-up' | 'delivered';
  readonly failure: string | undefined;
  readonly unconfirmedBytes: number;
  /** Call this once the slots are paused. Sends the remaining writes. */
  finish(): void;
  abort(): void;
}

export interface MigrationStore {
  /** The head of the change log. */
  readonly headOffset: number;
  /** The commit offset of the change log. */
  readonly committedOffset: number;
  /** True while a script has yielded. No slot can be paused until it ends. */
  readonly isBusy: boolean;
  startTransfer(migration: SlotMigration, target: NodeRecord): Transfer;
  isEmpty(ranges: readonly SlotRange[]): boolean;
  /** Starts to delete the hidden keys in `ranges`, as logged writes. Returns true once none is left. */
  deleteHiddenKeys(ranges: readonly SlotRange[]): boolean;
}
