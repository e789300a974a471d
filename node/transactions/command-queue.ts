/** The queued commands of a transaction, copied into one pooled buffer so that queueing allocates nothing. */

import type { Command } from '../execution/command.ts';
import { Args, doubleRanges, Range } from '../protocol/args.ts';
import { releaseBuffer, resizeBuffer } from '../protocol/buffer-pool.ts';
import { copyBytes, EMPTY_BUF } from '../protocol/bytes.ts';
import { reportProgress } from '../protocol/progress.ts';

/** The 32-bit words in `args.ranges` that precede the argument ranges of each command. */
const enum Header {
  Count = 0,
  RawStart = 1,
  RawSize = 2,
  CommandId = 3,
  Words = 4,
}

const DEFAULT_WORDS = 256;
const WORD_BYTES = 4;

export class CommandQueue {
  count = 0;
  /** Indexed by command id, so that a long queue uses no additional JavaScript heap. */
  private readonly commands: Command[] = [];
  readonly args = new Args();
  private usedBytes = 0;
  private usedWords = 0;
  private nextIndex = 0;
  private nextWord = 0;

  constructor() {
    this.args.ranges = new Int32Array(DEFAULT_WORDS);
  }

  get sizeBytes(): number {
    return this.usedBytes + this.usedWords * WORD_BYTES;
  }

  /** Queues a parsed request. Returns false, and queues nothing, if `sizeBytes` would exceed `maxBytes`. */
  add(command: Command, source: Args, maxBytes: number): boolean {
    const { args, usedBytes, usedWords } = this;
    const start = source.rawSize > 0 ? source.rawStart : source.getStart(0);
    const size = source.rawSize || source.getStart(source.count - 1) + source.getSize(source.count - 1) - start;
    const rangeWords = source.count * Range.Words;
    if (this.sizeBytes + size + rangeWords * WORD_BYTES > maxBytes) return false;

    if (usedBytes + size > args.buf.size) args.buf = resizeBuffer(args.buf, 0, usedBytes, usedBytes + size);
    copyBytes(source.buf, start, args.buf, usedBytes, size);
    const base = usedWords + Header.Words;
    while (base + rangeWords > args.ranges.length) args.ranges = doubleRanges(args.ranges);
    const ranges = args.ranges;
    ranges[usedWords + Header.Count] = source.count;
    ranges[usedWords + Header.RawStart] = usedBytes;
    ranges[usedWords + Header.RawSize] = source.rawSize;
    ranges[usedWords + Header.CommandId] = command.id;
    // All words of a range are copied, so the hash and the slot of a key are not computed again.
    for (let i = 0; i < rangeWords; i++) ranges[base + i] = source.ranges[source.base + i];
    for (let i = 0; i < rangeWords; i += Range.Words) ranges[base + i + Range.Start] += usedBytes - start;
    this.usedBytes += size;
    this.usedWords = base + rangeWords;
    this.commands[command.id] = command;
    this.count++;
    return true;
  }

  /** Restarts iteration. Each `next` points the returned object at that command's arguments. */
  rewind(): Args {
    this.nextIndex = this.nextWord = 0;
    return this.args;
  }

  next(): Command | undefined {
    if (this.nextIndex === this.count) return undefined;
    reportProgress();
    const { args, nextWord } = this;
    args.count = args.ranges[nextWord + Header.Count];
    args.rawStart = args.ranges[nextWord + Header.RawStart];
    args.rawSize = args.ranges[nextWord + Header.RawSize];
    args.base = nextWord + Header.Words;
    this.nextWord = args.base + args.count * Range.Words;
    this.nextIndex++;
    return this.commands[args.ranges[nextWord + Header.CommandId]];
  }

  clear(): void {
    const { args } = this;
    releaseBuffer(args.buf);
    args.buf = EMPTY_BUF;
    this.count = this.usedBytes = this.usedWords = 0;
    if (args.ranges.length > DEFAULT_WORDS * 16) args.ranges = new Int32Array(DEFAULT_WORDS);
  }
}
