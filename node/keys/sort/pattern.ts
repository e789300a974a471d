/** The patterns of SORT's BY and GET: `weight_*` names a string for each element, and `user_*->age` a hash field. */

import type { Call } from '../../execution/call.ts';
import { type Args, acquireScratchArgs } from '../../protocol/args.ts';
import { copyBytes, writeText } from '../../protocol/bytes.ts';
import { MemberName } from '../../structures/member-table.ts';
import type { ByteRange } from '../../structures/packed.ts';
import { findField, getFieldValue, NO_FIELD } from '../../types/hash/hash.ts';
import { isFieldExpired } from '../../types/hash/lazy-expiry.ts';
import { hashType } from '../../types/hash/type.ts';

/** Text without wildcards, or whose hash tag closes before the first one. */
const NAMES_ONE_SLOT = /^[^*?[\\]*$|^[^*?[\\{]*\{[^*?[\\}]+\}/;

export class Pattern {
  /** `#` stands for the element itself. */
  readonly isElement: boolean;
  /** A pattern without a `*` matches no key. */
  readonly hasStar: boolean;
  private readonly text: string;
  private readonly prefix: string;
  private readonly suffix: string;
  private readonly field: MemberName | undefined;

  constructor(args: Args, index: number) {
    const text = args.getText(index);
    const starIndex = text.indexOf('*');
    const arrowIndex = text.indexOf('->', starIndex + 1);
    const fieldOffset = arrowIndex + 2;
    const hasField = arrowIndex >= 0 && fieldOffset < text.length;
    this.isElement = text === '#';
    this.hasStar = starIndex >= 0;
    this.text = text;
    this.prefix = text.slice(0, starIndex);
    this.suffix = text.slice(starIndex + 1, hasField ? arrowIndex : text.length);
    this.field = hasField
      ? new MemberName().setBytes(args.buf, args.getStart(index) + fieldOffset, text.length - fieldOffset)
      : undefined;
  }

  /** True if all keys that the pattern can produce are in the slot of the pattern itself. */
  get namesOneSlot(): boolean {
    return NAMES_ONE_SLOT.test(this.text);
  }

  /**
   * Returns the value that the pattern selects for element `index`, valid until the next lookup; undefined for a
   * missing key or one of another type. If `peeks` is true, the lookup does not count as an access.
   */
  lookUp({ db, keyspace }: Call, elements: Args, index: number, peeks = false): ByteRange | undefined {
    const size = elements.getSize(index);
    if (this.isElement) return { buf: elements.buf, start: elements.getStart(index), size };
    if (!this.hasStar) return undefined;
    const { prefix, suffix, field } = this;
    const keyBytes = prefix.length + size + suffix.length;
    const key = acquireScratchArgs(keyBytes);
    const keyOffset = key.reserve(keyBytes);
    const elementOffset = writeText(prefix, key.args.buf, keyOffset);
    copyBytes(elements.buf, elements.getStart(index), key.args.buf, elementOffset, size);
    writeText(suffix, key.args.buf, elementOffset + size);
    const entry = peeks ? db.peek(key.args, 0) : db.find(key.args, 0);
    if (entry === undefined) return undefined;
    keyspace.returnEntry(entry);
    if (field === undefined) return entry.isString ? entry : undefined;
    if (entry.type !== hashType) return undefined;
    const fieldHandle = findField(entry, field);
    return fieldHandle === NO_FIELD || isFieldExpired(keyspace, entry, fieldHandle)
      ? undefined
      : getFieldValue(entry, fieldHandle);
  }
}
