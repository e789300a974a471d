/** Gives each node its own Lua stack, by swapping its registers into `vm`. */

import type { MemoryBudgets } from '../../memory/budget.ts';
import type { Platform } from '../../platform/platform.ts';
import { createRegisters, vm } from './values.ts';

let activeState: LuaState | undefined;

export class LuaState {
  /** This state's copy of `vm`. It is stale while this state is active. */
  private readonly savedRegisters: typeof vm;

  constructor({ host, random }: Platform, budgets: MemoryBudgets) {
    this.savedRegisters = {
      ...createRegisters(),
      randomState: BigInt(random.nextBytes(6).readUIntLE(0, 6)),
      readCpuSeconds() {
        const { userMicros, systemMicros } = host.readCpuUsage();
        return (userMicros + systemMicros) / 1e6;
      },
      getOtherHeapBytes: () => budgets.usedBytes - budgets.scriptCache.usedBytes - budgets.libraries.usedBytes,
    };
  }

  /** Must precede any use of the runtime, and be repeated after each yield to the event loop. */
  activate(): void {
    if (activeState === this) return;
    if (activeState !== undefined) Object.assign(activeState.savedRegisters, vm);
    Object.assign(vm, this.savedRegisters);
    activeState = this;
  }

  /** Removes the references from `vm` to this state's node. */
  close(): void {
    if (activeState !== this) return;
    Object.assign(vm, createRegisters());
    activeState = undefined;
  }
}
