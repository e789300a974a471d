/** What nodes and routers both need to send a scan cursor to the owner of its slot. */
import { Buf } from './bytes.ts';
import { computeSlot, SLOT_COUNT } from './slot.ts';

/** In a cluster, `slot * CURSOR_SLOT_STRIDE` is the cursor for the start of `slot` on every node. */
export const CURSOR_SLOT_STRIDE = 2 ** 30;

const TAG_LETTERS = Buffer.from('0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz');
const tags = new Map<number, string>();
let nextTagIndex = 0;

export function getCursorSlot(cursor: number): number {
  return Math.floor(cursor / CURSOR_SLOT_STRIDE) % SLOT_COUNT;
}

/** Returns the first three-character hash tag of `slot`. Every slot has one. */
export function getSlotTag(slot: number): string {
  const base = TAG_LETTERS.length;
  const tag = Buf.of('000');
  for (; !tags.has(slot); nextTagIndex++) {
    for (let index = 2, rest = nextTagIndex; index >= 0; index--, rest = Math.floor(rest / base)) {
      tag.bytes[index] = TAG_LETTERS[rest % base];
    }
    const tagSlot = computeSlot(tag, 0, 3);
    if (!tags.has(tagSlot)) tags.set(tagSlot, tag.getText(0, 3));
  }
  return tags.get(slot) as string;
}
