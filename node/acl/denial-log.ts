/** The recent ACL denials, for ACL LOG, and their counts by reason, for INFO. */

import type { InfoFields } from '../execution/info.ts';
import type { MemoryBudgets } from '../memory/budget.ts';
import { BoundedLog } from '../observability/bounded-log.ts';
import { type ReplyTree, toDoubleReply } from '../protocol/reply-tree.ts';

/** The reasons of ACL LOG, each with the suffix of its INFO field. */
const INFO_SUFFIXES = {
  auth: 'auth',
  command: 'cmd',
  key: 'key',
  channel: 'channel',
  'tls-cert': 'tls_cert',
  database: 'db',
} as const;

/**
 * A denial is merged into an equal one among the latest `MERGE_ENTRY_COUNT`, if that is at most `MERGE_WINDOW_MS` old.
 */
const MERGE_ENTRY_COUNT = 10;
const MERGE_WINDOW_MS = 60_000;

/** All strings are byte strings. */
export interface LoggedDenial {
  readonly reason: keyof typeof INFO_SUFFIXES;
  readonly context: 'toplevel' | 'multi' | 'lua';
  readonly object: string;
  readonly username: string;
  readonly clientInfo: string;
}

interface DenialEntry extends LoggedDenial {
  readonly id: number;
  readonly count: number;
  readonly createdAtMs: number;
  readonly updatedAtMs: number;
}

export function toBulkReply(text: string): ReplyTree {
  return (reply) => reply.bulkText(text);
}

export class DenialLog {
  private readonly entries: BoundedLog<DenialEntry>;
  private nextId = 0;
  private readonly counts = new Map<string, number>();

  constructor(budgets: MemoryBudgets) {
    this.entries = new BoundedLog(budgets, ({ object, username, clientInfo }) => [object, username, clientInfo]);
  }

  setMaxLength(maxLength: number): void {
    this.entries.setMaxLength(maxLength);
  }

  add(denial: LoggedDenial, nowMs: number): void {
    const { entries } = this;
    this.counts.set(denial.reason, (this.counts.get(denial.reason) ?? 0) + 1);
    const earlierEntry = entries.getLatest(MERGE_ENTRY_COUNT).find((entry) => isRepeat(entry, denial, nowMs));
    if (earlierEntry !== undefined) entries.remove(earlierEntry);
    const { id, count, createdAtMs } = earlierEntry ?? { id: this.nextId++, count: 0, createdAtMs: nowMs };
    entries.add({ ...denial, id, count: count + 1, createdAtMs, updatedAtMs: nowMs });
  }

  buildReport(count: number, nowMs: number): ReplyTree {
    return this.entries.getLatest(count).map((entry) => ({
      count: entry.count,
      reason: entry.reason,
      context: entry.context,
      object: toBulkReply(entry.object),
      username: toBulkReply(entry.username),
      'age-seconds': toDoubleReply((nowMs - entry.updatedAtMs) / 1000),
      'client-info': toBulkReply(entry.clientInfo),
      'entry-id': entry.id,
      'timestamp-created': entry.createdAtMs,
      'timestamp-last-updated': entry.updatedAtMs,
    }));
  }

  clear(): void {
    this.entries.clear();
  }

  getInfoFields(): InfoFields {
    return Object.fromEntries(
      Object.entries(INFO_SUFFIXES).map(([reason, name]) => [
        `acl_access_denied_${name}`,
        this.counts.get(reason) ?? 0,
      ]),
    );
  }

  resetCounts(): void {
    this.counts.clear();
  }
}

function isRepeat(entry: DenialEntry, denial: LoggedDenial, nowMs: number): boolean {
  const fields = ['reason', 'context', 'object', 'username'] as const;
  return nowMs - entry.updatedAtMs <= MERGE_WINDOW_MS && fields.every((field) => entry[field] === denial[field]);
}
