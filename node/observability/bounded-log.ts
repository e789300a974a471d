/** The latest entries of a log, limited in count and in memory. Beyond either limit, the oldest are dropped. */
import type { MemoryBudget, MemoryBudgets } from '../memory/budget.ts';

/** The heap size of an entry's object and of a string in it, apart from the characters. */
const ENTRY_OVERHEAD_BYTES = 160;
const STRING_OVERHEAD_BYTES = 32;

export class BoundedLog<Entry> {
  private maxLength = 0;
  /** Oldest first, from `firstIndex` on. Shifting a large array would copy it for every new entry. */
  private entries: (Entry | undefined)[] = [];
  private firstIndex = 0;
  private readonly budget: MemoryBudget;
  private readonly getStrings: (entry: Entry) => string[];

  /** `getStrings` lists the strings that an entry retains. */
  constructor(budgets: MemoryBudgets, getStrings: (entry: Entry) => string[]) {
    this.budget = budgets.createLogBudget();
    this.getStrings = getStrings;
  }

  get length(): number {
    return this.entries.length - this.firstIndex;
  }

  /** Takes effect at the next `add` or `trim`. */
  setMaxLength(maxLength: number): void {
    this.maxLength = maxLength;
  }

  add(entry: Entry): void {
    this.entries.push(entry);
    this.budget.addBytes(this.getEntryBytes(entry));
    this.trim();
  }

  /** `entry` must be in the log. The cost is proportional to the number of newer entries. */
  remove(entry: Entry): void {
    this.entries.splice(this.entries.lastIndexOf(entry), 1);
    this.budget.addBytes(-this.getEntryBytes(entry));
  }

  /** Returns at most `count` entries, newest first. */
  getLatest(count: number): Entry[] {
    return this.entries.slice(Math.max(this.firstIndex, this.entries.length - count)).reverse() as Entry[];
  }

  clear(): void {
    this.entries = [];
    this.firstIndex = 0;
    this.budget.addBytes(-this.budget.usedBytes);
  }

  trim(): void {
    while (this.length > this.maxLength || this.budget.isExceeded) {
      this.budget.addBytes(-this.getEntryBytes(this.entries[this.firstIndex] as Entry));
      this.entries[this.firstIndex++] = undefined;
    }
    if (this.firstIndex <= this.length) return;
    this.entries = this.entries.slice(this.firstIndex);
    this.firstIndex = 0;
  }

  private getEntryBytes(entry: Entry): number {
    return this.getStrings(entry).reduce(
      (sum, text) => sum + text.length + STRING_OVERHEAD_BYTES,
      ENTRY_OVERHEAD_BYTES,
    );
  }
}
