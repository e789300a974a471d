/** Splits a command whose keys are in several slots into one sub-request for each slot, and merges the replies. */
import assert from 'node:assert';
import type { Args } from '../../node/protocol/args.ts';
import type { Buf } from '../../node/protocol/bytes.ts';
import { INCOMPLETE, ReplyFramer } from '../../node/protocol/reply-framer.ts';
import { Byte } from '../../node/protocol/reply-parser.ts';
import { RespWriter } from '../../node/protocol/resp-writer.ts';
import { SLOT_COUNT } from '../../node/protocol/slot.ts';
import type { CommandInfo } from './catalog.ts';
import type { ClusterConnection } from './cluster-connection.ts';
import { copyRange } from './codec.ts';
import type { RouterError } from './errors.ts';
import { encodeMergeError, mergeReplies } from './merge.ts';
import { completeRequest, type Outcome, Request, RetryState } from './request.ts';

/** Scratch table of `groupKeysBySlot`: the index of each slot's part plus one. All zero between calls. */
const partIndexBySlot = new Int32Array(SLOT_COUNT);

/** The sub-request for one slot. It is cancelled with its parent. */
class SlotRequest extends Request {
  /** The argument indexes of its keys. */
  readonly keyIndexes: number[];
  /** The range of its reply in the parent's `replies`. */
  start = 0;
  end = 0;
  failure: RouterError | undefined = undefined;
  private readonly split: SplitCommand;

  constructor(split: SplitCommand, slot: number, firstKeyIndex: number) {
    super();
    const { caller, flags, retryState } = split.parent;
    this.split = split;
    this.keyIndexes = [firstKeyIndex];
    this.caller = caller;
    this.flags = flags;
    this.slot = slot;
    if (retryState?.prefix) this.retryState = new RetryState(retryState.prefix);
  }

  override get isAwaited(): boolean {
    return this.split.parent.isAwaited;
  }

  onReply(buf: Buf, start: number, end: number): void {
    this.split.onPartReply(this, buf, start, end);
  }

  onFail(error: RouterError): void {
    this.failure = error;
    this.split.completePart(false);
  }
}

export class SplitCommand {
  readonly parent: Request;
  private readonly connection: ClusterConnection;
  private readonly command: CommandInfo;
  private readonly parts: SlotRequest[] = [];
  private readonly partByKey: SlotRequest[] = [];
  private readonly replies = new RespWriter();
  private pendingPartCount = 0;
  private isSuccess = true;
  /** Set if a reply could not be buffered. */
  private bufferError: Error | undefined = undefined;

  constructor(connection: ClusterConnection, command: CommandInfo, parent: Request) {
    this.connection = connection;
    this.command = command;
    this.parent = parent;
  }

  send(args: Args): void {
    const { step } = this.command.keys;
    this.groupKeysBySlot(args, step);
    this.pendingPartCount = this.parts.length;
    // `connection.send` copies the bytes, so one buffer serves all parts.
    const writer = new RespWriter();
    for (const part of this.parts) {
      writer.size = 0;
      writer.array(1 + part.keyIndexes.length * step);
      writer.bulkArg(args, 0);
      for (const index of part.keyIndexes) for (let i = 0; i < step; i++) writer.bulkArg(args, index + i);
      this.connection.send(part, writer.buf, 0, writer.size);
    }
    writer.clear();
  }

  onPartReply(part: SlotRequest, buf: Buf, start: number, end: number): void {
    part.start = this.replies.size;
    try {
      if (this.bufferError === undefined) this.replies.raw(buf, start, end - start);
    } catch (error) {
      this.bufferError = error as Error;
    }
    part.end = this.replies.size;
    this.completePart(buf.bytes[start] !== Byte.Error);
  }

  completePart(isSuccess: boolean): void {
    assert(this.pendingPartCount > 0, 'a part of a split command completed twice');
    this.isSuccess &&= isSuccess;
    if (--this.pendingPartCount > 0) return;
    const writer = new RespWriter();
    const outcome = this.mergeParts(writer);
    this.replies.clear();
    if (outcome === undefined) this.parent.onReply(writer.buf, 0, writer.size);
    else completeRequest(this.parent, outcome);
    writer.clear();
  }

  private groupKeysBySlot(args: Args, step: number): void {
    const { parts, partByKey } = this;
    for (let index = 1; index < args.count; index += step) {
      const slot = args.getSlot(index);
      if (partIndexBySlot[slot] === 0) partIndexBySlot[slot] = parts.push(new SlotRequest(this, slot, index));
      else parts[partIndexBySlot[slot] - 1].keyIndexes.push(index);
      partByKey.push(parts[partIndexBySlot[slot] - 1]);
    }
    for (const { slot } of parts) partIndexBySlot[slot] = 0;
  }

  /** Returns undefined if the merged reply was written to `writer`. */
  private mergeParts(writer: RespWriter): Outcome | undefined {
    const { command, replies } = this;
    if (this.bufferError !== undefined) return encodeMergeError(this.bufferError);
    try {
      if (this.isSuccess && command.responsePolicy === undefined) return void this.writeInKeyOrder(writer);
      const outcomes = this.parts.map(
        ({ failure, start, end }) => failure ?? copyRange(replies.buf, start, end - start),
      );
      return mergeReplies(command, outcomes, this.connection.options.protocol === 3);
    } catch (error) {
      return encodeMergeError(error as Error);
    }
  }

  /** Writes one array with the elements of all parts, in the order of the keys. */
  private writeInKeyOrder(writer: RespWriter): void {
    const { buf } = this.replies;
    const framer = new ReplyFramer();
    for (const part of this.parts) while (buf.bytes[part.start++] !== Byte.Lf);
    writer.array(this.partByKey.length);
    for (const part of this.partByKey) {
      const end = framer.findEnd(buf.bytes, part.start, part.end);
      if (end === INCOMPLETE) throw new Error('a shard replied with fewer elements than it was sent keys');
      writer.raw(buf, part.start, end - part.start);
      part.start = end;
    }
  }
}
