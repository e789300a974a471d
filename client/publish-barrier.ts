/** Delays a PUBLISH until the earlier writes have completed, since in a cluster they go to other nodes. */
import assert from 'node:assert';

/** The writes between two publishes, and the publishes that follow them. */
export interface WriteGroup {
  pendingCount: number;
  readonly publishes: (() => void)[];
  next: WriteGroup | undefined;
}

function createGroup(): WriteGroup {
  return { pendingCount: 0, publishes: [], next: undefined };
}

export class PublishBarrier {
  private oldest = createGroup();
  private newest = this.oldest;

  get hasPendingWrites(): boolean {
    return this.oldest.pendingCount > 0;
  }

  /** Pass the result to `finishWrite` once the write has completed. */
  startWrite(): WriteGroup {
    if (this.newest.publishes.length > 0) {
      this.newest.next = createGroup();
      this.newest = this.newest.next;
    }
    this.newest.pendingCount++;
    return this.newest;
  }

  finishWrite(group: WriteGroup): void {
    assert(group.pendingCount > 0, 'a write finished twice');
    group.pendingCount--;
    while (this.oldest.pendingCount === 0 && this.oldest.publishes.length > 0) {
      const publishes = this.oldest.publishes.splice(0);
      this.oldest = this.oldest.next ?? this.oldest;
      for (const publish of publishes) publish();
    }
  }

  deferPublish(publish: () => void): void {
    assert(this.hasPendingWrites, 'a publish was deferred without a pending write');
    this.newest.publishes.push(publish);
  }
}
