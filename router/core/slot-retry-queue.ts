/** The requests of one slot that cannot be sent yet, in submission order. */
import assert from 'node:assert';
import type { Buf } from '../../node/protocol/bytes.ts';
import { findKeyIndexes } from '../../node/protocol/key-specs.ts';
import type { Catalog } from './catalog.ts';
import { forEachCommand } from './codec.ts';
import { type Request, RequestFlag } from './request.ts';

export class SlotRetryQueue {
  notBeforeMs = 0;
  /** Newest first, so that `pop` removes the next request to send. */
  private sorted: Request[] = [];
  private unsent: Request[] = [];
  /** Requests that were sent and rejected or lost since the queue was last drained. Only these can be overtaken. */
  private returned: Request[] = [];

  add(request: Request, hasReturned: boolean): void {
    (hasReturned ? this.returned : this.unsent).push(request);
  }

  get oldest(): Request | undefined {
    if (this.sorted.length === 0) [this.sorted, this.unsent] = [this.unsent.reverse(), []];
    // A connection replies in order, and every request that was sent is older than every unsent one.
    while (this.returned.length > 0) this.sorted.push(this.returned.pop() as Request);
    return this.sorted.at(-1);
  }

  removeOldest(): void {
    this.sorted.pop();
  }

  removeReturned(request: Request): void {
    const index = this.returned.indexOf(request);
    assert(index >= 0, 'the request is not among the returned requests of this retry queue');
    this.returned.splice(index, 1);
  }

  mayBeOvertakenBy(later: Request): boolean {
    return this.returned.some((earlier) => mayConflict(earlier, later));
  }

  /**
   * Removes and returns the requests that would run after `later`, although its caller submitted them first for the
   * same key.
   */
  removeOvertaken(later: Request, laterBytes: Buf, catalog: Catalog): Request[] {
    const keys = new Set(listKeys(laterBytes, catalog));
    const overtaken = new Set(
      this.returned.filter(
        (earlier) =>
          mayConflict(earlier, later) &&
          listKeys(earlier.retryState?.bytes as Buf, catalog).some((key) => keys.has(key)),
      ),
    );
    this.returned = this.returned.filter((request) => !overtaken.has(request));
    return [...overtaken];
  }
}

function mayConflict(earlier: Request, later: Request): boolean {
  // A migrated key never returns to its source, so a request redirected by ASK shares no key with a later one that ran
  // there.
  if (earlier.retryState?.askNode !== undefined && later.retryState?.askNode === undefined) return false;
  return earlier.caller === later.caller && (earlier.flags & later.flags & RequestFlag.Idempotent) === 0;
}

function listKeys(commands: Buf, catalog: Catalog): string[] {
  const keys: string[] = [];
  forEachCommand(commands, (args) => {
    for (const index of findKeyIndexes(catalog.find(args).keys, args)) keys.push(args.getText(index));
  });
  return keys;
}
