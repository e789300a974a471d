/**
 * The two encodings of a list, and the limits that choose between them.
 *
 * A small list is its count and its elements, packed into the key's record. A large list stores its elements in blocks,
 * and the record holds their directory.
 */
import { LISTPACK_FRAME_BYTES } from '../../structures/listpack.ts';

export const enum ListEncoding {
  Packed = 0,
  Blocks = 1,
}

export const enum ListEnd {
  Head,
  Tail,
}

/** The capacity of a packed list or of one block. A larger element gets its own block. */
export interface ListLimits {
  readonly maxBytes: number;
  readonly maxCount: number;
}

/** `listpackSize` is `list-max-listpack-size`: an element count, or from -1 to -5 a size from 4 to 64 KiB. */
export function computeListLimits(listpackSize: number): ListLimits {
  const maxBytes = (listpackSize >= 0 ? 8192 : 2048 << Math.min(-listpackSize, 5)) - LISTPACK_FRAME_BYTES;
  return { maxBytes, maxCount: listpackSize >= 0 ? Math.max(listpackSize, 1) : maxBytes };
}

export function fitsBlock(limits: ListLimits, sizeBytes: number, count: number): boolean {
  return sizeBytes <= limits.maxBytes && count <= limits.maxCount;
}
