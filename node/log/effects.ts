/**
 * Collects the writes of one execution unit, as commands that reproduce them on a replica or in a replay.
 *
 * A write command is logged verbatim unless its handler adds effects, which it must do if the result depends on the
 * clock, on randomness or on blocking:
 *
 *     effects.add('PEXPIREAT').arg(args, 1).integer(expiresAtMs);
 *
 * Finish such a chain before the next key lookup, which may log an expiry. Multiple effects of one unit are wrapped in
 * MULTI and EXEC, so that they are replayed atomically. While the log is inactive, every method is a no-op.
 */
import type { Args } from '../protocol/args.ts';
import { type Buf, moveBytes } from '../protocol/bytes.ts';
import type { Int64 } from '../protocol/numbers.ts';
import { RespWriter } from '../protocol/resp-writer.ts';
import type { ChangeLog } from './change-log.ts';

const MULTI = '*1\r\n$5\r\nMULTI\r\n';
const EXEC = '*1\r\n$4\r\nEXEC\r\n';
/** "*0\r\n", which is patched once the arguments are counted. */
const SHORT_HEADER_BYTES = 4;
const MAX_RETAINED_BUFFER_BYTES = 1024 * 1024;
/** Not a ReplyError: the data has changed, so the node must stop rather than log a part of the unit. */
const TOO_LARGE = new Error('the writes of one command or transaction take more than 2 GB in the log');

export class Effects {
  /** True if the running handler has added effects, so its command is not logged verbatim. */
  isPropagationOverridden = false;
  /** The database of the running command. */
  dbIndex = 0;
  /** The database selected at the log's head, regardless of SELECTs in the open unit. */
  headDbIndex = 0;
  /** Set if commands are renamed. Returns the name under which `args` must be logged, if it differs. */
  getOriginalName: ((args: Args) => string | undefined) | undefined = undefined;
  private readonly log: ChangeLog;
  private readonly writer = new RespWriter(TOO_LARGE);
  private commandCount = 0;
  private loggedDbIndex = -1;
  /** The database of the latest effect. */
  private unitDbIndex = 0;
  /** The offset of the first effect. MULTI precedes it, and is skipped if there is only one effect. */
  private firstEffectOffset = 0;
  /** The offset of the effect that is receiving arguments, or -1. */
  private openEffectOffset = -1;
  private openArgCount = 0;

  constructor(log: ChangeLog) {
    this.log = log;
    this.reset();
  }

  /** True if effects are being recorded. Check it only to skip work that exists solely to build them. */
  get isActive(): boolean {
    return this.log.isActive;
  }

  get isEmpty(): boolean {
    return this.commandCount === 0;
  }

  /** The size of the open unit's effects. */
  get sizeBytes(): number {
    return this.writer.size;
  }

  /** Starts an effect that is logged instead of the running command. */
  add(name: string): this {
    this.isPropagationOverridden = true;
    return this.addImplicit(this.dbIndex, name);
  }

  /** Starts an effect that does not replace the running command, such as an expiry or an eviction. */
  addImplicit(dbIndex: number, name: string): this {
    if (!this.log.isActive) return this;
    this.begin(dbIndex);
    this.openEffectOffset = this.writer.size;
    this.openArgCount = 0;
    this.writer.array(0);
    return this.text(name);
  }

  del(args: Args, index: number): void {
    this.add('DEL').arg(args, index);
  }

  /** Logs `args` unchanged. */
  addVerbatim(args: Args): void {
    this.isPropagationOverridden = true;
    if (!this.log.isActive) return;
    const name = this.getOriginalName?.(args);
    if (name !== undefined) return void this.add(name).args(args, 1);
    this.begin(this.dbIndex);
    this.writer.command(args);
  }

  bytes(buf: Buf, start: number, size: number): this {
    if (this.countArg()) this.writer.bulk(buf, start, size);
    return this;
  }

  arg(args: Args, index: number): this {
    if (this.countArg()) this.writer.bulkArg(args, index);
    return this;
  }

  /** The arguments from `from` up to, but not including, `to`. */
  args(args: Args, from: number, to = args.count): this {
    for (let index = from; index < to && this.countArg(); index++) this.writer.bulkArg(args, index);
    return this;
  }

  text(text: string): this {
    if (this.countArg()) this.writer.bulkText(text);
    return this;
  }

  integer(value: Int64): this {
    if (this.countArg()) this.writer.bulkInteger(value);
    return this;
  }

  double(value: number): this {
    if (this.countArg()) this.writer.double(value);
    return this;
  }

  /** Forces a SELECT before the next effect, for a reader that starts at the head. */
  resetSelectedDatabase(): void {
    this.loggedDbIndex = -1;
  }

  /** Records that bytes appended directly to the log leave the database `dbIndex` selected. */
  setSelectedDatabase(dbIndex: number): void {
    this.headDbIndex = dbIndex;
    this.resetSelectedDatabase();
  }

  /** Appends the collected effects to the log atomically. Returns false if there were none. */
  commit(): boolean {
    if (this.commandCount === 0) return false;
    const { writer } = this;
    this.close();
    if (this.commandCount > 1) writer.rawText(EXEC);
    const start = this.commandCount > 1 ? 0 : this.firstEffectOffset;
    this.headDbIndex = this.unitDbIndex;
    this.log.append(writer.buf, start, writer.size - start);
    this.commandCount = 0;
    writer.size = this.firstEffectOffset;
    if (writer.buf.size > MAX_RETAINED_BUFFER_BYTES) this.reset();
    return true;
  }

  private reset(): void {
    this.writer.clear();
    this.writer.rawText(MULTI);
    this.firstEffectOffset = this.writer.size;
  }

  private countArg(): boolean {
    if (this.openEffectOffset < 0) return false;
    this.openArgCount++;
    return true;
  }

  private begin(dbIndex: number): void {
    this.close();
    this.commandCount++;
    if (dbIndex === this.loggedDbIndex) return;
    this.loggedDbIndex = this.unitDbIndex = dbIndex;
    this.writer.bulkTexts(['SELECT', String(dbIndex)]);
  }

  private close(): void {
    const { writer, openEffectOffset, openArgCount } = this;
    if (openEffectOffset < 0) return;
    this.openEffectOffset = -1;
    if (openArgCount < 10) {
      writer.buf.bytes[openEffectOffset + 1] += openArgCount;
      return;
    }
    writer.size -= SHORT_HEADER_BYTES;
    moveBytes(writer.buf, openEffectOffset + SHORT_HEADER_BYTES, openEffectOffset, writer.size - openEffectOffset);
    writer.insertArrayHeader(openEffectOffset, openArgCount);
  }
}
