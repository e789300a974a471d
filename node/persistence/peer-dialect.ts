/**
 * Applies the writes that Redis or Valkey propagates and that a client of Slotkeep could not send. Each either has
 * the effect on the data that it had on the primary, or fails with the reason why it cannot.
 *
 * A command reaches this module only after it has failed, without side effects. It is rewritten to a form that a
 * handler accepts, and then runs as a replay-only command or as a client command.
 */

import type { Logger } from 'pino';
import type { Call } from '../execution/call.ts';
import type { CommandTable } from '../execution/command-table.ts';
import type { Executor } from '../execution/executor.ts';
import type { Database } from '../keyspace/database.ts';
import { Entry } from '../keyspace/entry.ts';
import { Args } from '../protocol/args.ts';
import { createSubcommandError, ReplyError, SYNTAX_ERROR } from '../protocol/errors.ts';
import { computeSlot, SLOT_COUNT } from '../protocol/slot.ts';
import { findCountedList } from '../types/shared/counted-list.ts';
import { parseTimeFormat } from '../types/shared/expiry.ts';

interface RewriteContext {
  readonly call: Call;
  /** Logs a warning, once for each `state`, that the node does not store it. */
  warnAboutIgnored(state: string): void;
}

/** Returns the command to run instead, or undefined if there is nothing left to do. May throw a ReplyError. */
type Rewrite = (args: Args, context: RewriteContext) => string[] | undefined;

const IDEMPOTENCE_STATE = "the producer ids of XADD's IDMP and IDMPAUTO";
const KEYS_PER_SCAN = 1024;
const MAX_REPORTED_KEYS = 1000;

function isOneOf(args: Args, index: number, ...keywords: string[]): boolean {
  return index < args.count && keywords.some((keyword) => args.is(index, keyword));
}

function sliceArgs(args: Args, first: number, end: number): string[] {
  return Array.from({ length: Math.max(Math.min(end, args.count) - first, 0) }, (_, i) => args.getText(first + i));
}

function rejectCommand(args: Args, feature: string): never {
  throw new ReplyError(`Slotkeep does not support ${feature}, used by key ${JSON.stringify(args.getExcerpt(1))}`);
}

/**
 * The options of a write, without its conditions: a write is propagated only if they held. Of repeated expiry options
 * only the last applies, and older releases convert only that one to an absolute time.
 */
class WriteOptions {
  expiry: string[] = [];
  private readonly args: Args;

  constructor(args: Args) {
    this.args = args;
  }

  /** Returns the number of arguments of the option at `index`. */
  readonly parseOption = (index: number): number => {
    const { args } = this;
    if (isOneOf(args, index, 'NX', 'XX', 'GT', 'LT', 'FNX', 'FXX', 'MNX', 'MXX', 'GET')) return 1;
    if (isOneOf(args, index, 'IFEQ', 'IFNE', 'IFDEQ', 'IFDNE')) return 2;
    if (!args.is(index, 'KEEPTTL') && parseTimeFormat(args, index) === undefined) throw SYNTAX_ERROR;
    this.expiry = sliceArgs(args, index, index + (args.is(index, 'KEEPTTL') ? 1 : 2));
    return this.expiry.length;
  };
}

/** Rewrites a command whose options start at `firstOptionIndex`. */
function rewriteTrailingOptions(args: Args, firstOptionIndex: number): string[] {
  const options = new WriteOptions(args);
  for (let index = firstOptionIndex; index < args.count;) index += options.parseOption(index);
  return [...sliceArgs(args, 0, firstOptionIndex), ...options.expiry];
}

/** Redis also takes options after the fields. */
function rewriteFieldOptions(args: Args, firstOptionIndex: number, argsPerField: number): string[] {
  const options = new WriteOptions(args);
  const { first, end } = findCountedList(args, firstOptionIndex, 'FIELDS', options.parseOption, argsPerField);
  return [...sliceArgs(args, 0, firstOptionIndex), ...options.expiry, ...sliceArgs(args, first - 2, end)];
}

/** Valkey 9.1.0 accepts any argument in the position of FIELDS. */
const rewriteFieldsKeyword: Rewrite = (args) => args.getTexts(0).toSpliced(2, 1, 'FIELDS');

/** Redis, Valkey 9.1 and Slotkeep 0.1.0 read an empty score bound, and `(` alone, as 0. */
function rewriteScoreBounds(args: Args, minIndex: number): string[] {
  const isBound = (index: number) => index === minIndex || index === minIndex + 1;
  return args.getTexts(0).map((text, index) => (isBound(index) && (text === '' || text === '(') ? `${text}0` : text));
}

const rewriteSaddex: Rewrite = (args) => {
  const options = new WriteOptions(args);
  const { first, end } = findCountedList(args, 2, 'MEMBERS', options.parseOption);
  if (options.expiry.length > 1) rejectCommand(args, 'set member expiry');
  return ['SADD', args.getText(1), ...sliceArgs(args, first, end)];
};

/** The number of arguments of each option of XADD. `=` and `~` add one to MAXLEN and MINID. */
const XADD_OPTION_SIZES = new Map(
  Object.entries({
    NOMKSTREAM: 1,
    KEEPREF: 1,
    DELREF: 1,
    ACKED: 1,
    MAXLEN: 2,
    MINID: 2,
    LIMIT: 2,
    IDMPAUTO: 2,
    IDMP: 3,
  }),
);

/** Removes IDMP or IDMPAUTO. Redis replaces the `*` of an entry that it adds, so a `*` marks a duplicate. */
const rewriteXadd: Rewrite = (args, context) => {
  const options: string[] = [];
  let isIdempotent = false;
  let index = 2;
  while (index < args.count && XADD_OPTION_SIZES.has(args.getKeyword(index))) {
    const hasSign = isOneOf(args, index, 'MAXLEN', 'MINID') && isOneOf(args, index + 1, '=', '~');
    const end = index + (XADD_OPTION_SIZES.get(args.getKeyword(index)) as number) + Number(hasSign);
    if (isOneOf(args, index, 'IDMP', 'IDMPAUTO')) isIdempotent = true;
    else options.push(...sliceArgs(args, index, end));
    index = end;
  }
  if (isIdempotent) context.warnAboutIgnored(IDEMPOTENCE_STATE);
  if (isIdempotent && isOneOf(args, index, '*')) return undefined;
  return [...sliceArgs(args, 0, 2), ...options, ...sliceArgs(args, index, args.count)];
};

function createIgnoringRewrite(state: string): Rewrite {
  return (_args, context) => void context.warnAboutIgnored(state);
}

/** Deletes the keys of the slot ranges from argument `first` on, each a first and a last slot, by a full scan. */
function deleteSlotRanges(call: Call, args: Args, first: number, databases: readonly Database[]): undefined {
  const isDeletedSlot = new Uint8Array(SLOT_COUNT);
  for (let index = first; index + 1 < args.count; index += 2) {
    isDeletedSlot.fill(
      1,
      args.getIntInRange(index, 0, SLOT_COUNT - 1),
      args.getIntInRange(index + 1, 0, SLOT_COUNT - 1) + 1,
    );
  }
  const scannedEntry = new Entry();
  for (const db of databases) {
    let cursor = 0;
    do {
      const keys: string[] = [];
      cursor = db.store.scan(cursor, KEYS_PER_SCAN, (record) => {
        const { buf, keyStart, keySize } = scannedEntry.open(record);
        if (isDeletedSlot[computeSlot(buf, keyStart, keySize)]) keys.push(scannedEntry.getKeyText());
      });
      const keyArgs = Args.from(keys);
      for (let index = 0; index < keys.length; index++) {
        const entry = db.findForWrite(keyArgs, index);
        if (entry !== undefined) db.delete(entry);
      }
    } while (cursor !== 0);
  }
  call.keyspace.finishCommand();
}

/** Rewrites the CLUSTER commands that a primary sends to a replica outside the cluster. Only FLUSHSLOT changes data. */
const rewriteCluster: Rewrite = (args, { call }) => {
  if (isOneOf(args, 1, 'SETSLOT', 'SYNCSLOTS')) return undefined;
  if (args.count < 3 || !args.is(1, 'FLUSHSLOT')) throw createSubcommandError('CLUSTER', args.getExcerpt(1));
  return deleteSlotRanges(call, Args.of(args.getText(2), args.getText(2)), 0, call.keyspace.databases);
};

const REWRITES = new Map<string, Rewrite>([
  ['SET', (args) => rewriteTrailingOptions(args, 3)],
  ['MSETEX', (args) => rewriteTrailingOptions(args, 2 + 2 * args.getIntInRange(1, 1, args.count))],
  ['HSETEX', (args) => rewriteFieldOptions(args, 2, 2)],
  ['HPEXPIREAT', (args) => rewriteFieldOptions(args, 3, 1)],
  ['HPERSIST', rewriteFieldsKeyword],
  ['HGETDEL', rewriteFieldsKeyword],
  ['SADDEX', rewriteSaddex],
  ['SPEXPIREAT', (args) => rejectCommand(args, 'set member expiry')],
  ['ZREMRANGEBYSCORE', (args) => rewriteScoreBounds(args, 2)],
  ['ZRANGESTORE', (args) => rewriteScoreBounds(args, 3)],
  ['ZMOVE', (args) => rewriteScoreBounds(args, 4)],
  ['XADD', rewriteXadd],
  ['XCFGSET', createIgnoringRewrite(IDEMPOTENCE_STATE)],
  ['XIDMPRECORD', createIgnoringRewrite(IDEMPOTENCE_STATE)],
  ['BLESS', createIgnoringRewrite('the NO-EVICT flag of BLESS')],
  ['CLUSTER', rewriteCluster],
  ['SFLUSH', (args, { call }) => deleteSlotRanges(call, args, 1, [call.db])],
  ['TRIMSLOTS', (args, { call }) => deleteSlotRanges(call, args, 3, [call.db])],
]);

const UNSUPPORTED_TYPE_COMMANDS = {
  arrays: ['ARDEL', 'ARDELRANGE', 'ARINSERT', 'ARMSET', 'ARRING', 'ARSEEK', 'ARSET'],
  'path hashes': ['PHDEL', 'PHMSET', 'PHPATHDEL', 'PHSET'],
};
for (const [type, names] of Object.entries(UNSUPPORTED_TYPE_COMMANDS)) {
  for (const name of names) REWRITES.set(name, (args) => rejectCommand(args, type));
}

export interface DialectContext {
  readonly commands: CommandTable;
  readonly executor: Executor;
  readonly logger: Pick<Logger, 'warn'>;
}

export class PeerDialect implements RewriteContext {
  readonly call: Call;
  private readonly context: DialectContext;
  private readonly ignoredStates = new Set<string>();
  private readonly reportedKeys = new Set<string>();

  constructor(context: DialectContext, call: Call) {
    this.context = context;
    this.call = call;
  }

  /** True if `retry` has an alternative way to run the command in `call`. */
  get isApplicable(): boolean {
    const { args } = this.call;
    return (
      args.count > 1 && (REWRITES.has(args.getKeyword(0)) || this.context.commands.replayOnly.find(args) !== undefined)
    );
  }

  /** Runs the command in `call`, for which `isApplicable` holds. Returns its error if it fails again. */
  retry(): Error | undefined {
    const { call } = this;
    const { args } = call;
    const { commands, executor } = this.context;
    try {
      const rewrite = REWRITES.get(args.getKeyword(0));
      if (rewrite !== undefined) {
        const rewritten = rewrite(args, this);
        if (rewritten === undefined) return undefined;
        call.args = Args.from(rewritten);
      }
      const command = commands.replayOnly.find(call.args) ?? commands.original.find(call.args);
      if (!command?.acceptsArgCount(call.args.count)) return commands.original.createLookupError(call.args, command);
      return executor.execute(call, command);
    } catch (error) {
      if (error instanceof ReplyError) return error;
      throw error;
    } finally {
      call.args = args;
      call.reply.size = 0;
    }
  }

  /** Logs each `key` once, up to MAX_REPORTED_KEYS. */
  readonly warnAboutAmbiguousTrim = (key: string): void => {
    if (this.reportedKeys.has(key) || this.reportedKeys.size >= MAX_REPORTED_KEYS) return;
    this.reportedKeys.add(key);
    this.context.logger.warn(
      `The stream ${JSON.stringify(key)} may lack acknowledged entries that its source kept: Redis before 8.12 can end ` +
        'a trim by MAXLEN with ACKED early. For an exact copy, upgrade Redis, or stop the writers and copy its dump.rdb',
    );
  };

  warnAboutIgnored(state: string): void {
    if (this.ignoredStates.has(state)) return;
    this.ignoredStates.add(state);
    this.context.logger.warn(`Ignoring ${state} in the replicated commands: Slotkeep does not keep that state`);
  }
}
