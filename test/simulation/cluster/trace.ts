/** What happened in one simulation: a timeline for people, counters of what was exercised, and a hash for replay. */
import { crc32 } from 'node:zlib';
import type { Scheduler } from '../platform/scheduler.ts';

export class Trace {
  /** Covers the time and content of each timeline entry, socket write and state file. */
  hash = 0;
  counters: Record<string, number> = {};
  private readonly scheduler: Scheduler;
  private readonly entries: { timeMs: number; source: string; text: string }[] = [];

  constructor(scheduler: Scheduler) {
    this.scheduler = scheduler;
  }

  /** `text` is a sentence, or a JSON line of a node's log. */
  addEntry(source: string, text: string): void {
    this.entries.push({ timeMs: this.scheduler.nowMs, source, text });
    this.addToHash(text);
  }

  addToHash(content: Buffer | string): void {
    this.hash = crc32(content, (this.hash + Math.round(this.scheduler.nowMs * 1000)) >>> 0);
  }

  incrementCounter(name: string, amount = 1): void {
    if (amount > 0) this.counters[name] = (this.counters[name] ?? 0) + amount;
  }

  formatTimeline(): string {
    const lines = this.entries.map(({ timeMs, source, text }) => {
      const { msg, err } = text.startsWith('{') ? JSON.parse(text) : { msg: text, err: undefined };
      return `${timeMs.toFixed(1).padStart(9)}  ${source.padEnd(9)} ${msg}${err ? `\n${err.stack}` : ''}`;
    });
    return lines.join('\n');
  }
}
