/**
 * Runs logged commands, from an AOF or from a primary.
 *
 *     applier.add(chunk);
 *     while (applier.step()) ...;
 *
 * An execution unit (a command or a transaction) runs once all of it has arrived. It skips the guards, sees expired
 * keys, and gets no reply. Its original bytes are logged instead of its effects, so offsets match the source's.
 */

import { Client } from '../execution/client.ts';
import type { Command } from '../execution/command.ts';
import { prepareBatch } from '../execution/prepare-batch.ts';
import type { Stats } from '../execution/stats.ts';
import { Origin } from '../keyspace/execution-unit.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import { parseTerms, TERM_MARKER_PREFIX } from '../log/terms.ts';
import { Args } from '../protocol/args.ts';
import { Buf } from '../protocol/bytes.ts';
import { MAX_QUERY_BUFFER_BYTES, QueryBuffer } from '../protocol/query-buffer.ts';
import { MAX_ARGS, RequestBatch, RequestParser } from '../protocol/request-parser.ts';
import { type DialectContext, PeerDialect } from './peer-dialect.ts';

/** The dependencies of an `Applier`. */
export interface ApplierContext extends DialectContext {
  readonly keyspace: Keyspace;
  readonly stats: Stats;
}

export interface ApplierOptions {
  /** Called when a command is unknown or replies with an error. The applier continues unless this throws. */
  onFailure(error: StreamError): void;
  /** Called for REPLCONF GETACK, which is in the log by the end of the step. */
  onAckRequest?(): void;
  /**
   * If set, lines that start with `#` are allowed. Returns true if the next command belongs to the line and is not
   * logged.
   */
  onAnnotation?(line: string): boolean;
  /** True if the commands have run on this node before, so that messages are not published again. */
  isReplay?: boolean;
  /** If true, nothing is appended to the change log. */
  isUnlogged?: boolean;
  /** If true, only the syntax is checked. */
  isDryRun?: boolean;
}

export class StreamError extends Error {
  /** The offset of the error from the first byte that was passed to the applier. */
  readonly offset: number;

  constructor(offset: number, cause: string) {
    super(cause);
    this.offset = offset;
  }
}

/** The bytes are well formed, but this node cannot run them. */
export class CommandError extends StreamError {}

const STAR = 42;
const HASH = 35;
const LF = 10;
const MAX_ANNOTATION_BYTES = 1024;

export class Applier {
  /** The total size of the units and annotations applied so far. */
  appliedBytes = 0;
  /** The part of `appliedBytes` that belongs in the log. */
  loggedBytes = 0;
  commandCount = 0;
  private readonly context: ApplierContext;
  private readonly options: ApplierOptions;
  private readonly client: Client;
  private readonly dialect: PeerDialect;
  private readonly buffer = new QueryBuffer();
  private readonly parser = new RequestParser({
    maxBulkBytes: MAX_QUERY_BUFFER_BYTES,
    maxArgs: MAX_ARGS,
    errorPrefix: 'invalid',
  });
  private readonly batch = new RequestBatch();
  private readonly batchCommands: (Command | undefined)[] = [];
  private readonly multi: Command | undefined;
  private readonly exec: Command | undefined;
  /** How many bytes of the transaction at the start of the buffer are known to contain no EXEC. */
  private openTransactionBytes = 0;
  private skipsNext = false;
  /** The buffer offset after the last command that may have changed data. */
  private dataEndIndex = 0;

  constructor(context: ApplierContext, options: ApplierOptions, dbIndex = 0) {
    this.context = context;
    this.options = options;
    this.client = new Client(context.keyspace, context.stats);
    this.client.db = context.keyspace.databases[dbIndex];
    this.client.call.canSuspend = false;
    this.dialect = new PeerDialect(context, this.client.call);
    [this.multi, this.exec] = ['MULTI', 'EXEC'].map((name) => context.commands.original.find(Args.of(name)));
  }

  /** The number of bytes that have been added and not yet applied. */
  get pendingBytes(): number {
    return this.buffer.size;
  }

  /** Copies `chunk` into the buffer. */
  add(chunk: Buffer): void {
    if (this.buffer.size + chunk.length > MAX_QUERY_BUFFER_BYTES)
      throw this.createError(this.buffer.start, 'an execution unit exceeds 2 GiB');
    this.buffer.add(new Buf(chunk), 0, chunk.length);
  }

  /** Applies one batch. Returns false if more bytes are needed. Throws a StreamError on malformed input. */
  step(): boolean {
    const { buffer, batch } = this;
    const from = buffer.start + this.openTransactionBytes;
    const to = this.parse(from, buffer.end);
    if (to === from) return false;
    if (this.openTransactionBytes > 0) {
      const execIndex = this.findExec(0);
      this.openTransactionBytes = execIndex < 0 ? to - buffer.start : 0;
      if (execIndex >= 0) this.apply(batch.ends[execIndex], true);
    } else if (batch.count === 0) {
      const line = buffer.buf.getText(from, to - from).trimEnd();
      this.skipsNext = this.options.onAnnotation?.(line) ?? false;
      this.consumeTo(to);
    } else {
      const openMultiIndex = this.findOpenMulti();
      const end = openMultiIndex < 0 ? to : batch.starts[openMultiIndex];
      if (openMultiIndex >= 0) batch.count = openMultiIndex;
      if (end > from) this.apply(end, false);
      this.openTransactionBytes = to - end;
    }
    return true;
  }

  /** Parses a batch, or skips one annotation and leaves the batch empty. Returns the offset at which it stopped. */
  private parse(from: number, end: number): number {
    const { batch, batchCommands } = this;
    const { buf } = this.buffer;
    if (from === end) return from;
    if (buf.bytes[from] === HASH && this.options.onAnnotation !== undefined) {
      batch.count = 0;
      const lineFeedIndex = buf.bytes.subarray(from, Math.min(end, from + MAX_ANNOTATION_BYTES)).indexOf(LF);
      if (lineFeedIndex < 0 && end - from >= MAX_ANNOTATION_BYTES)
        throw this.createError(from, 'an annotation line is not terminated');
      return from + lineFeedIndex + 1;
    }
    if (buf.bytes[from] !== STAR) throw this.createError(from, 'expected the start of a command');
    this.parser.parse(buf, from, end, batch);
    if (batch.inline || (batch.count === 0 && batch.parsedTo > from))
      throw this.createError(from, 'a command is empty');
    if (batch.count === 0 && batch.error !== undefined) throw this.createError(from, batch.error.replace('ERR P', 'p'));
    prepareBatch(batch, this.context.commands.original, this.client.db.store, this.client.call.args, batchCommands);
    return batch.count === 0 ? from : batch.ends[batch.count - 1];
  }

  private findExec(from: number): number {
    for (let i = from; i < this.batch.count; i++) if (this.batchCommands[i] === this.exec) return i;
    return -1;
  }

  /** Returns the batch index of a MULTI whose EXEC is not in the batch, or -1. */
  private findOpenMulti(): number {
    for (let i = 0; i < this.batch.count; i++) {
      if (this.batchCommands[i] !== this.multi) continue;
      const execIndex = this.findExec(i);
      if (execIndex < 0) return i;
      i = execIndex;
    }
    return -1;
  }

  /** Applies the buffer up to `end`: the current batch, or a transaction that spans batches and is parsed again. */
  private apply(end: number, spansBatches: boolean): void {
    const { executor } = this.context;
    executor.refreshTime();
    executor.runUnit(() => this.runAndLog(end, spansBatches), this.options.isReplay ? Origin.Replay : Origin.Primary);
  }

  private runAndLog(end: number, spansBatches: boolean): void {
    const { buffer, batch, options } = this;
    const { keyspace } = this.context;
    const { log } = keyspace;
    const wasActive = log.isActive;
    const loggedFrom = this.skipsNext && !spansBatches ? batch.ends[0] : buffer.start;
    this.skipsNext = false;
    this.dataEndIndex = loggedFrom;
    keyspace.onAmbiguousTrim = this.dialect.warnAboutAmbiguousTrim;
    log.isActive = false;
    try {
      if (!spansBatches) this.runBatch();
      for (let offset = buffer.start; spansBatches && offset < end; this.runBatch()) offset = this.parse(offset, end);
    } finally {
      log.isActive = wasActive;
    }
    this.loggedBytes += end - loggedFrom;
    if (!options.isUnlogged) {
      keyspace.unit.effects.setSelectedDatabase(this.client.db.index);
      if (end > loggedFrom) log.append(buffer.buf, loggedFrom, end - loggedFrom, this.dataEndIndex - loggedFrom);
    }
    this.consumeTo(end);
  }

  private runBatch(): void {
    const { batch, client, options } = this;
    const { args } = client.call;
    this.commandCount += batch.count;
    for (let i = 0; i < batch.count; i++) {
      const command = this.batchCommands[i];
      batch.open(i, args);
      let failure: Error | undefined;
      if (command?.name !== 'ping' && command?.name !== 'replconf') this.dataEndIndex = batch.ends[i];
      if (command?.isWrite !== true && args.is(0, 'REPLCONF')) {
        if (args.count > 1 && args.is(1, 'GETACK')) options.onAckRequest?.();
      } else if (command?.isWrite !== true && args.count === 2 && args.is(0, 'PING')) {
        if (!options.isUnlogged) this.recordTermMarker(args.getText(1));
      } else if (command === undefined || !command.acceptsArgCount(args.count)) {
        failure = this.context.commands.original.createLookupError(args, command);
      } else if (this.shouldRun(command)) {
        failure = this.context.executor.execute(client.call, command);
        client.reply.size = 0;
      }
      if (failure !== undefined && this.dialect.isApplicable)
        failure = options.isDryRun ? undefined : this.dialect.retry();
      if (failure === undefined) continue;
      const cause = `${JSON.stringify(args.getExcerpt(0))} failed: ${failure.message}`;
      options.onFailure(this.createError(batch.starts[i], cause, CommandError));
    }
  }

  private recordTermMarker(message: string): void {
    if (!message.startsWith(TERM_MARKER_PREFIX)) return;
    for (const start of parseTerms(message.slice(TERM_MARKER_PREFIX.length)))
      this.context.keyspace.history.recordTerm(start);
  }

  /** Other logged commands, such as PING, change no data and are skipped. */
  private shouldRun({ isWrite, flags, name }: Command): boolean {
    if (this.options.isDryRun) return false;
    if (isWrite || name === 'select') return true;
    return flags.has('pubsub') ? flags.has('may_replicate') && !this.options.isReplay : flags.has('may_replicate');
  }

  private consumeTo(end: number): void {
    this.appliedBytes += end - this.buffer.start;
    this.buffer.consumeTo(end);
  }

  private createError(offset: number, cause: string, ErrorClass = StreamError): StreamError {
    return new ErrorClass(this.appliedBytes + offset - this.buffer.start, cause);
  }
}
