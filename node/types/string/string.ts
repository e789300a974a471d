/** A string is always stored as its bytes. The encodings that Redis would choose are only reported. */
import { parseInt64 } from '../../protocol/numbers.ts';
import type { Value } from '../../structures/value.ts';

export const enum StringEncoding {
  /** Written by one command. A short value has no unused capacity. */
  Plain = 0,
  /** Appended to or edited, so the record keeps its unused capacity. */
  Raw = 1,
}

const MAX_EMBEDDED_BYTES = 44;

export function getPlainEncodingName({ buf, start, size }: Value): string {
  if (size > MAX_EMBEDDED_BYTES) return 'raw';
  return parseInt64(buf, start, size) === undefined ? 'embstr' : 'int';
}
