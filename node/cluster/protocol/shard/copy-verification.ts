/** Tracks whether this node's copy is known to hold every write that the node has acknowledged. */
import { comparePositions, getLogPosition, type LogPosition } from '../../../log/terms.ts';
import type { LocalData } from '../local-node.ts';
import type { StoredState } from '../stored-state.ts';
import { getPromotableCopies, type ShardRecord } from '../topology/records.ts';

type Requirement = StoredState['requiredPosition'];

export class CopyVerification {
  /** When the node began to wait for another copy to compare with. It is not reset by a new term. */
  waitingSinceMs: number | undefined;
  private readonly data: LocalData;
  private hasServed: boolean;
  private requirement: Requirement;
  private restoredIncarnation: string | undefined;
  /** The log offset when the copy was found to be stale. */
  private staleOffset: number | undefined;

  /** `stored` is undefined on a node's first start. */
  constructor(data: LocalData, stored: StoredState | undefined) {
    this.data = data;
    this.hasServed = stored === undefined;
    this.requirement = stored?.requiredPosition;
    this.restoredIncarnation = stored?.restoredIncarnation;
  }

  /** The data in memory cannot be rolled back, so once true, this stays true until the process ends. */
  get isVerified(): boolean {
    return this.hasServed || this.data.hasCaughtUp;
  }

  /** True if the copy is from an older directory, so that only a comparison with another copy can verify it. */
  get isRestored(): boolean {
    return !this.isVerified && this.restoredIncarnation === this.data.incarnation;
  }

  onDirectoryRestored(): void {
    this.restoredIncarnation = this.data.incarnation;
  }

  /** Call this when the node becomes primary: its copy then defines the shard's data. */
  onServing(): void {
    this.hasServed = true;
  }

  /** Records that an intact copy of `shard` reaches at least `position`. */
  requirePosition(position: LogPosition, shard: ShardRecord): void {
    if (this.isVerified) return;
    const requiredPosition = this.getRequiredPosition();
    if (requiredPosition && comparePositions(position, requiredPosition, shard.id) <= 0) return;
    this.requirement = { incarnation: this.data.incarnation, ...position };
  }

  isStale(shard: ShardRecord): boolean {
    const { terms, offset } = this.data;
    const required = this.isVerified ? undefined : this.getRequiredPosition();
    return required !== undefined && comparePositions(required, { term: terms.at(-1), offset }, shard.id) > 0;
  }

  /** Call this at each step. Returns a message for the operator once a stale copy has caught up with its primary. */
  consumeRepairReport(shard: ShardRecord): string | undefined {
    // A node that starts empty has already reported the cause.
    const isTrusted = () => getPromotableCopies(shard).some(({ incarnation }) => incarnation === this.data.incarnation);
    if (this.isStale(shard) && isTrusted()) this.staleOffset ??= this.data.offset;
    const { staleOffset, requirement } = this;
    if (staleOffset === undefined || !this.isVerified) return undefined;
    this.staleOffset = undefined;
    if (!this.data.hasCaughtUp) return undefined;
    return `After a restart this node's log ended at offset ${staleOffset}, behind offset ${requirement?.offset} of its shard. It has been resynchronized from node ${shard.primary}.`;
  }

  /** Returns the state file's fields that reveal, after a restart, whether older data files were restored. */
  toStored(): Pick<StoredState, 'requiredPosition' | 'restoredIncarnation'> {
    if (!this.isVerified) return { requiredPosition: this.requirement, restoredIncarnation: this.restoredIncarnation };
    const { incarnation, terms, committedOffset, diskOffset } = this.data;
    const offset = Math.min(committedOffset, diskOffset);
    return offset === 0 ? {} : { requiredPosition: { incarnation, ...getLogPosition(terms, offset) } };
  }

  private getRequiredPosition(): LogPosition | undefined {
    const { requirement } = this;
    if (requirement?.incarnation !== this.data.incarnation) return undefined;
    return { term: requirement.term, offset: requirement.offset };
  }
}
