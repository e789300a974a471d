/** A set of key names that is counted in a memory budget. Its owner must call `clear` before dropping it. */
import type { MemoryBudget } from '../../memory/budget.ts';

/** A string's header, its concatenation with a database index, and an entry of the Set. */
const NAME_OVERHEAD_BYTES = 100;

export class KeyNameSet extends Set<string> {
  private readonly budget: MemoryBudget;

  constructor(budget: MemoryBudget) {
    super();
    this.budget = budget;
  }

  override add(name: string): this {
    if (!this.has(name)) this.budget.addBytes(name.length + NAME_OVERHEAD_BYTES);
    return super.add(name);
  }

  override delete(name: string): boolean {
    if (this.has(name)) this.budget.addBytes(-name.length - NAME_OVERHEAD_BYTES);
    return super.delete(name);
  }

  override clear(): void {
    for (const name of this) this.delete(name);
  }
}
