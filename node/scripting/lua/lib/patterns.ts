/**
 * Matches Lua's patterns, by backtracking.
 *
 * A match cannot yield, and a few `*` items can make it take exponential time. Each call of a string function therefore
 * has a step limit, which only heavy backtracking reaches.
 */
import { fail, truncateAtNul, type Value, vm } from '../values.ts';

const MAX_CAPTURES = 32;
const MAX_DEPTH = 1000;
const BASE_STEPS = 100_000_000;
const STEPS_PER_BYTE = 10;
const NO_MATCH = -1;

const enum Capture {
  Open = -1,
  Position = -2,
}

const enum Char {
  Percent = 37,
  Dash = 45,
  Dot = 46,
  OpenSet = 91,
  CloseSet = 93,
  Caret = 94,
}

const CLASSES: Record<string, RegExp> = {
  a: /[A-Za-z]/,
  c: /[^ -~\x80-\xff]/,
  d: /\d/,
  l: /[a-z]/,
  p: /[!-/:-@[-`{-~]/,
  s: /[\t-\r ]/,
  u: /[A-Z]/,
  w: /[A-Za-z\d]/,
  x: /[A-Fa-f\d]/,
  z: /\0/,
};

/** The entry `letter * 256 + byte` is 1 if `%letter` matches `byte`. */
const ESCAPES = new Uint8Array(256 * 256);
for (let byte = 0; byte < 256; byte++) ESCAPES[byte * 257] = 1;
for (const [letter, members] of Object.entries(CLASSES)) {
  for (let byte = 0; byte < 256; byte++) {
    const isMember = members.test(String.fromCharCode(byte));
    ESCAPES[letter.charCodeAt(0) * 256 + byte] = Number(isMember);
    ESCAPES[letter.toUpperCase().charCodeAt(0) * 256 + byte] = Number(!isMember);
  }
}

export class Matcher {
  /** The range of the latest match. */
  start = 0;
  end = NO_MATCH;
  readonly isAnchored: boolean;
  private readonly subject: string;
  private readonly pattern: string;
  private readonly captureStarts: number[] = [];
  private readonly captureSizes: number[] = [];
  private captureCount = 0;
  private remainingSteps: number;

  constructor(subject: string, pattern: string, mayAnchor = true) {
    this.subject = subject;
    this.pattern = truncateAtNul(pattern);
    this.isAnchored = mayAnchor && pattern.startsWith('^');
    this.remainingSteps = BASE_STEPS + STEPS_PER_BYTE * subject.length;
  }

  /** Finds the first match at or after the offset `from`. */
  find(from: number): boolean {
    const stepsBefore = this.remainingSteps;
    this.end = NO_MATCH;
    try {
      for (this.start = from; this.start <= this.subject.length; this.start++) {
        this.captureCount = 0;
        this.end = this.match(this.start, Number(this.isAnchored), 0);
        if (this.end !== NO_MATCH || this.isAnchored) break;
      }
    } finally {
      vm.fuel -= Math.min(stepsBefore - this.remainingSteps, BASE_STEPS);
    }
    return this.end !== NO_MATCH;
  }

  get text(): string {
    return this.subject.slice(this.start, this.end);
  }

  /** A pattern without captures captures its whole match. */
  getCapture(index: number): string | number {
    if (index >= this.captureCount) return index === 0 ? this.text : fail('invalid capture index');
    const start = this.captureStarts[index];
    const size = this.captureSizes[index];
    if (size === Capture.Open) fail('unfinished capture');
    return size === Capture.Position ? start + 1 : this.subject.slice(start, start + size);
  }

  getCaptures(minCount = 1): Value[] {
    const values: Value[] = [];
    for (let index = 0; index < Math.max(this.captureCount, minCount); index++) values.push(this.getCapture(index));
    return values;
  }

  private consumeSteps(steps: number): void {
    if ((this.remainingSteps -= steps) < 0) fail('pattern too complex');
  }

  /** Matches the pattern from `patternStart` against the subject from `from`. Returns the end offset of the match. */
  private match(from: number, patternStart: number, depth: number): number {
    const { subject, pattern } = this;
    if (depth > MAX_DEPTH) fail('pattern too complex');
    let offset = from;
    let patternOffset = patternStart;
    while (offset !== NO_MATCH && patternOffset < pattern.length) {
      this.consumeSteps(1);
      const char = pattern[patternOffset];
      if (char === '(') return this.openCapture(offset, patternOffset + 1, depth);
      if (char === ')') return this.closeCapture(offset, patternOffset + 1, depth);
      if (char === '$' && patternOffset + 1 === pattern.length) return offset === subject.length ? offset : NO_MATCH;
      const escaped = char === '%' ? pattern.charAt(patternOffset + 1) : '';
      if (escaped === 'b') {
        offset = this.matchBalanced(offset, patternOffset + 2);
        patternOffset += 4;
      } else if (escaped === 'f') {
        if (pattern[patternOffset + 2] !== '[') fail("missing '[' after '%f' in pattern");
        const end = this.findClassEnd(patternOffset + 2);
        const isCharInSet = (index: number) => this.isInSet(subject.charCodeAt(index) || 0, patternOffset + 2, end - 1);
        if (isCharInSet(offset - 1) || !isCharInSet(offset)) return NO_MATCH;
        patternOffset = end;
      } else if (escaped >= '0' && escaped <= '9') {
        offset = this.matchBackreference(offset, Number(escaped) - 1);
        patternOffset += 2;
      } else {
        const end = this.findClassEnd(patternOffset);
        const suffix = pattern.charAt(end);
        if (suffix === '-') return this.matchLazy(offset, patternOffset, end, depth);
        if (suffix === '*' || suffix === '+' || suffix === '?')
          return this.matchGreedy(offset, patternOffset, end, suffix, depth);
        offset = this.matchesClass(offset, patternOffset, end) ? offset + 1 : NO_MATCH;
        patternOffset = end;
      }
    }
    return offset;
  }

  private matchGreedy(offset: number, patternOffset: number, end: number, suffix: string, depth: number): number {
    const maxCount = suffix === '?' ? 1 : this.subject.length;
    let count = 0;
    while (count < maxCount && this.matchesClass(offset + count, patternOffset, end)) count++;
    this.consumeSteps(count);
    for (; count >= Number(suffix === '+'); count--) {
      const matchEnd = this.match(offset + count, end + 1, depth + 1);
      if (matchEnd !== NO_MATCH) return matchEnd;
    }
    return NO_MATCH;
  }

  private matchLazy(from: number, patternOffset: number, end: number, depth: number): number {
    for (let offset = from; ; offset++) {
      const matchEnd = this.match(offset, end + 1, depth + 1);
      if (matchEnd !== NO_MATCH || !this.matchesClass(offset, patternOffset, end)) return matchEnd;
    }
  }

  private openCapture(offset: number, patternOffset: number, depth: number): number {
    if (this.captureCount === MAX_CAPTURES) fail('too many captures');
    const isPosition = this.pattern[patternOffset] === ')';
    this.captureStarts[this.captureCount] = offset;
    this.captureSizes[this.captureCount++] = isPosition ? Capture.Position : Capture.Open;
    const end = this.match(offset, patternOffset + Number(isPosition), depth + 1);
    if (end === NO_MATCH) this.captureCount--;
    return end;
  }

  private closeCapture(offset: number, patternOffset: number, depth: number): number {
    const index = this.captureCount === 0 ? -1 : this.captureSizes.lastIndexOf(Capture.Open, this.captureCount - 1);
    if (index < 0) fail('invalid pattern capture');
    this.captureSizes[index] = offset - this.captureStarts[index];
    const end = this.match(offset, patternOffset, depth + 1);
    if (end === NO_MATCH) this.captureSizes[index] = Capture.Open;
    return end;
  }

  private matchBackreference(offset: number, index: number): number {
    const size = this.captureSizes[index];
    if (index < 0 || index >= this.captureCount || size === Capture.Open) fail('invalid capture index');
    if (size === Capture.Position) return NO_MATCH;
    this.consumeSteps(size);
    return this.subject.startsWith(this.getCapture(index) as string, offset) ? offset + size : NO_MATCH;
  }

  private matchBalanced(from: number, patternOffset: number): number {
    const { subject, pattern } = this;
    if (patternOffset + 1 >= pattern.length) fail('unbalanced pattern');
    if (subject[from] !== pattern[patternOffset]) return NO_MATCH;
    for (let offset = from + 1, openCount = 1; offset < subject.length; offset++) {
      this.consumeSteps(1);
      if (subject[offset] === pattern[patternOffset + 1]) {
        if (--openCount === 0) return offset + 1;
      } else if (subject[offset] === pattern[patternOffset]) openCount++;
    }
    return NO_MATCH;
  }

  /** Returns the pattern offset after the single-character class at `patternOffset`. */
  private findClassEnd(patternOffset: number): number {
    const { pattern } = this;
    const char = pattern.charCodeAt(patternOffset);
    if (char === Char.Percent)
      return patternOffset + 1 < pattern.length ? patternOffset + 2 : fail("malformed pattern (ends with '%')");
    if (char !== Char.OpenSet) return patternOffset + 1;
    let offset = pattern.charCodeAt(patternOffset + 1) === Char.Caret ? patternOffset + 2 : patternOffset + 1;
    do {
      if (offset >= pattern.length) fail("malformed pattern (missing ']')");
      offset += pattern.charCodeAt(offset) === Char.Percent ? 2 : 1;
    } while (pattern.charCodeAt(offset) !== Char.CloseSet);
    this.consumeSteps((offset - patternOffset) >> 2);
    return offset + 1;
  }

  private matchesClass(offset: number, patternOffset: number, end: number): boolean {
    if (offset >= this.subject.length) return false;
    const byte = this.subject.charCodeAt(offset);
    const char = this.pattern.charCodeAt(patternOffset);
    if (char === Char.Percent) return ESCAPES[this.pattern.charCodeAt(patternOffset + 1) * 256 + byte] === 1;
    return char === Char.OpenSet ? this.isInSet(byte, patternOffset, end - 1) : char === Char.Dot || char === byte;
  }

  private isInSet(byte: number, openOffset: number, closeOffset: number): boolean {
    const { pattern } = this;
    const isNegated = pattern.charCodeAt(openOffset + 1) === Char.Caret;
    this.consumeSteps((closeOffset - openOffset) >> 2);
    for (let offset = openOffset + 1 + Number(isNegated); offset < closeOffset; offset++) {
      const char = pattern.charCodeAt(offset);
      let isMember = char === byte;
      if (char === Char.Percent) isMember = ESCAPES[pattern.charCodeAt(++offset) * 256 + byte] === 1;
      else if (pattern.charCodeAt(offset + 1) === Char.Dash && offset + 2 < closeOffset) {
        offset += 2;
        isMember = char <= byte && byte <= pattern.charCodeAt(offset);
      }
      if (isMember) return !isNegated;
    }
    return isNegated;
  }
}
