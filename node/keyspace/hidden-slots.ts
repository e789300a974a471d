/**
 * The slots whose keys this node stores but does not serve, because they are being imported or have been exported.
 *
 * Such keys are stored, logged and saved like any other. They are not listed, counted or published in notifications,
 * and only the node that serves them expires or evicts them.
 */
import type { ExpiryHeap } from '../memory/expiry-heap.ts';
import type { Random } from '../platform/random.ts';
import { SLOT_COUNT } from '../protocol/slot.ts';
import type { KeyStore } from './key-store.ts';

/** A hidden key at the top of an expiry heap is rescheduled by this much. */
const EXPIRY_DELAY_MS = 1000;

export class HiddenSlots {
  private slots: readonly number[] = [];
  private readonly mask = new Uint8Array(SLOT_COUNT);

  has(slot: number): boolean {
    return this.mask[slot] === 1;
  }

  replace(slots: readonly number[]): void {
    this.slots = slots;
    this.mask.fill(0);
    for (const slot of slots) this.mask[slot] = 1;
  }

  countVisibleKeys(store: KeyStore): number {
    return this.slots.reduce((count, slot) => count - store.getSlotSize(slot), store.size);
  }

  /** Returns the first visible, non-empty slot at or after `slot`, or `slotCount` if there is none. */
  findNextVisibleSlot(store: KeyStore, slot: number): number {
    let next = store.findNextUsedSlot(slot);
    while (next < store.slotCount && this.has(next)) next = store.findNextUsedSlot(next + 1);
    return next;
  }

  /** `store` must have a visible key. */
  getRandomVisibleSlot(store: KeyStore, random: Random): number {
    const slot = this.findNextVisibleSlot(store, store.getRandomSlot(random));
    return slot < store.slotCount ? slot : this.findNextVisibleSlot(store, 0);
  }

  /** If `slot`, that of the heap's first key, is hidden, reschedules that key and returns true. */
  postponeIfHidden(expiryHeap: ExpiryHeap, slot: number, nowMs: number): boolean {
    if (this.has(slot)) expiryHeap.reschedule(0, Math.max(expiryHeap.earliestMs, nowMs) + EXPIRY_DELAY_MS);
    return this.has(slot);
  }
}
