/**
 * The read position of a group, counted in entries since the stream was created.
 *
 * The count can be maintained only while no entry after the group's position has been deleted. Otherwise it is known
 * only at the two ends of the stream. The rules are Valkey's, since XINFO exposes their results.
 */
import type { Int64 } from '../../protocol/numbers.ts';
import { addToCounter } from './counter.ts';
import { type Groups, UNKNOWN_COUNT } from './groups.ts';
import { StreamId } from './id.ts';
import type { Stream } from './stream.ts';

export class GroupProgress {
  private readonly stream: Stream;
  private readonly firstId = new StreamId();

  constructor(stream: Stream) {
    this.stream = stream;
  }

  /** Caches the first id of the open stream, whose entries must not change while this is in use. Moves their cursor. */
  refresh(): void {
    this.firstId.copy(this.stream.firstId);
  }

  /** Advances `group` to `id`, the entry after its last. */
  advance(group: Groups, id: StreamId): void {
    if (this.isCounting(group) && group.lastId.compare(this.firstId) >= 0)
      group.entriesRead = addToCounter(group.entriesRead, 1);
    else if (this.stream.entriesAdded !== 0) group.entriesRead = this.countUpTo(id);
    group.lastId = id;
  }

  /** Returns the number of entries that `group` has not read yet; undefined if that cannot be determined. */
  getLag(group: Groups): Int64 | undefined {
    const { entriesAdded, length } = this.stream;
    if (entriesAdded === 0) return 0;
    const isCounting = this.isCounting(group);
    // Entries that were trimmed before the group read them do not count toward its lag.
    if (isCounting && (length === 0 || group.lastId.compare(this.firstId) < 0)) return length;
    const entriesRead = isCounting ? group.entriesRead : this.countUpTo(group.lastId);
    return entriesRead === UNKNOWN_COUNT ? undefined : addToCounter(entriesAdded, -entriesRead);
  }

  private isCounting({ entriesRead, lastId }: Groups): boolean {
    if (entriesRead === UNKNOWN_COUNT) return false;
    const { length, maxDeletedId } = this.stream;
    return length === 0 || maxDeletedId.isMin || maxDeletedId.compare(lastId) < 0;
  }

  private get hasGaps(): boolean {
    const { length, maxDeletedId } = this.stream;
    return length > 0 && !maxDeletedId.isMin && maxDeletedId.compare(this.firstId) >= 0;
  }

  /** Returns the number of entries added up to `id`, or UNKNOWN_COUNT if the stream's ends do not determine it. */
  countUpTo(id: StreamId): Int64 {
    const { entriesAdded, length, lastId } = this.stream;
    const orderToLastId = id.compare(lastId);
    if (orderToLastId > 0) return UNKNOWN_COUNT;
    if (orderToLastId === 0 || length === 0) return entriesAdded;
    if (!id.isMin && id.compare(this.stream.maxDeletedId) < 0) return UNKNOWN_COUNT;
    const orderToFirstId = id.compare(this.firstId);
    if (orderToFirstId > 0 || this.hasGaps) return UNKNOWN_COUNT;
    return addToCounter(entriesAdded, (orderToFirstId === 0 ? 1 : 0) - length);
  }
}
