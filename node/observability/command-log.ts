/** The latest commands that reached one threshold: of execution time, of request size or of reply size. */

import type { Call } from '../execution/call.ts';
import type { Command } from '../execution/command.ts';
import type { MemoryBudgets } from '../memory/budget.ts';
import type { RespWriter } from '../protocol/resp-writer.ts';
import { BoundedLog } from './bounded-log.ts';
import { type ArgLimits, truncateArgs } from './truncate-args.ts';

interface LoggedCommand {
  id: number;
  timestampSeconds: number;
  value: number;
  args: string[];
  address: string;
  clientName: string;
}

export class CommandLog {
  /** The minimum value that is logged. Infinity disables the log. */
  threshold = Number.POSITIVE_INFINITY;
  private nextId = 0;
  private readonly entries: BoundedLog<LoggedCommand>;

  constructor(budgets: MemoryBudgets) {
    this.entries = new BoundedLog(budgets, (entry) => [...entry.args, entry.address, entry.clientName]);
  }

  get length(): number {
    return this.entries.length;
  }

  /** A negative `threshold` disables the log. */
  configure(threshold: number, maxLength: number): void {
    this.threshold = threshold < 0 || maxLength === 0 ? Number.POSITIVE_INFINITY : threshold;
    this.entries.setMaxLength(maxLength);
    this.entries.trim();
  }

  record({ args, client, keyspace }: Call, command: Command, value: number, limits: ArgLimits): void {
    if (value < this.threshold) return;
    this.entries.add({
      id: this.nextId++,
      timestampSeconds: Math.floor(keyspace.platform.clock.readWallMs() / 1000),
      value: Math.round(value),
      args: truncateArgs(command, args, limits),
      address: client.connection?.address ?? '',
      clientName: client.name,
    });
  }

  clear(): void {
    this.entries.clear();
  }

  /** Writes at most `maxCount` entries, newest first. */
  writeEntries(reply: RespWriter, maxCount: number): void {
    const entries = this.entries.getLatest(maxCount);
    reply.array(entries.length);
    for (const entry of entries) {
      reply.array(6);
      for (const number of [entry.id, entry.timestampSeconds, entry.value]) reply.integer(number);
      reply.bulkTexts(entry.args);
      reply.bulkText(entry.address);
      reply.bulkText(entry.clientName);
    }
  }
}
