/**
 * Redis's glob patterns on bytes: `*`, `?`, `[a-z]`, `[^a]` and `\`.
 *
 * Matching backtracks only to the last star, so it takes at most pattern x text steps and no stack. That product is
 * still too large when both are megabytes, so backtracking has a limit.
 */
import { Buf } from './bytes.ts';
import { ReplyError } from './errors.ts';
import { reportProcessedBytes } from './progress.ts';
import { computeSlot } from './slot.ts';

const enum Char {
  Star = 42,
  Dash = 45,
  Question = 63,
  Open = 91,
  Backslash = 92,
  Close = 93,
  Caret = 94,
}

const MAX_RETRIED_STEPS = 20_000_000;
/** As in Valkey, a pattern with more runs of stars than this before its end matches nothing. */
const MAX_STAR_RUNS = 1000;
const TOO_COMPLEX = new ReplyError('ERR the pattern takes too long to match');

/** Estimates the memory of a Glob whose pattern has `patternBytes`. */
export function estimateGlobBytes(patternBytes: number): number {
  return patternBytes + 300;
}

export class Glob {
  /** Not a Buffer: a small one pins a 64 KiB slab of Node's pool, and subscriptions and ACL rules are long-lived. */
  private readonly pattern: Uint8Array;
  /** True if the pattern has only stars, so the caller can skip matching. */
  readonly matchesAll: boolean;

  /** `pattern` is a byte string. */
  constructor(pattern: string) {
    this.pattern = new Uint8Array(Buffer.from(pattern, 'latin1'));
    this.matchesAll = pattern.length > 0 && this.pattern.every((byte) => byte === Char.Star);
  }

  /** The cluster slot of every key that matches, if the pattern has a hash tag before any wildcard. */
  get slot(): number | undefined {
    const prefix = /^[^*?[\\{]*\{[^*?[\\}]+\}/.exec(Buffer.from(this.pattern).toString('latin1'))?.[0];
    return prefix === undefined ? undefined : computeSlot(Buf.of(prefix), 0, prefix.length);
  }

  /** Throws a ReplyError if backtracking exceeds MAX_RETRIED_STEPS. */
  matches(buf: Buf, start: number, size: number): boolean {
    const { pattern } = this;
    const text = buf.bytes;
    const end = start + size;
    let patternOffset = 0;
    let textOffset = start;
    let afterStarOffset = -1;
    let starTextOffset = start;
    let retriedSteps = 0;
    let starRunCount = 0;
    while (textOffset < end) {
      if (patternOffset < pattern.length && pattern[patternOffset] === Char.Star) {
        afterStarOffset = ++patternOffset;
        if (afterStarOffset === pattern.length) return true;
        if (pattern[afterStarOffset] !== Char.Star && ++starRunCount > MAX_STAR_RUNS) return false;
        starTextOffset = textOffset;
        continue;
      }
      const next = patternOffset < pattern.length ? this.matchElement(patternOffset, text[textOffset]) : ~patternOffset;
      if (next >= 0) {
        patternOffset = next;
        textOffset++;
        continue;
      }
      if (afterStarOffset < 0) return false;
      retriedSteps += Math.max(0, ~next - afterStarOffset - 1);
      if (retriedSteps > MAX_RETRIED_STEPS) throw TOO_COMPLEX;
      reportProcessedBytes(~next - afterStarOffset + 1);
      patternOffset = afterStarOffset;
      textOffset = ++starTextOffset;
    }
    while (patternOffset < pattern.length && pattern[patternOffset] === Char.Star) patternOffset++;
    return patternOffset === pattern.length;
  }

  /** Like `matches`, but returns false instead of throwing. */
  matchesWithinLimit(buf: Buf, start: number, size: number): boolean {
    try {
      return this.matches(buf, start, size);
    } catch (error) {
      if (error === TOO_COMPLEX) return false;
      throw error;
    }
  }

  matchesText(text: string): boolean {
    return this.matches(Buf.of(text), 0, text.length);
  }

  /**
   * Returns the offset after the pattern element at `offset`, or its complement if the element does not match `byte`.
   */
  private matchElement(offset: number, byte: number): number {
    const { pattern } = this;
    const char = pattern[offset];
    if (char === Char.Question) return offset + 1;
    if (char === Char.Open) return this.matchClass(offset + 1, byte);
    const literalOffset = char === Char.Backslash && offset + 1 < pattern.length ? offset + 1 : offset;
    return pattern[literalOffset] === byte ? literalOffset + 1 : ~(literalOffset + 1);
  }

  private matchClass(start: number, byte: number): number {
    const { pattern } = this;
    const isNegated = start < pattern.length && pattern[start] === Char.Caret;
    let isInClass = false;
    let offset = isNegated ? start + 1 : start;
    for (; offset < pattern.length && pattern[offset] !== Char.Close; offset++) {
      if (pattern[offset] === Char.Backslash && offset + 1 < pattern.length) {
        if (pattern[++offset] === byte) isInClass = true;
      } else if (offset + 2 < pattern.length && pattern[offset + 1] === Char.Dash) {
        if (
          byte >= Math.min(pattern[offset], pattern[offset + 2]) &&
          byte <= Math.max(pattern[offset], pattern[offset + 2])
        ) {
          isInClass = true;
        }
        offset += 2;
      } else if (pattern[offset] === byte) isInClass = true;
    }
    const next = Math.min(offset + 1, pattern.length);
    return isInClass === isNegated ? ~next : next;
  }
}
