/** Commands that create Bloom filters and add items. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import type { Args } from '../../../protocol/args.ts';
import { createArityError, ReplyError } from '../../../protocol/errors.ts';
import { AddResult, addItem } from '../bloom.ts';
import { type BloomShape, planBloom } from '../shape.ts';
import { bloomType } from '../type.ts';
import { createFilter, NOT_FOUND, WRITES_FILTER } from './common.ts';

const RESERVE_EVENT = defineKeyEvent('bf.reserve', 'd');
const ADD_EVENT = defineKeyEvent('bf.add', 'd');

const MAX_CAPACITY = 2 ** 30;
const MAX_EXPANSION = 32_768;
/** A higher error rate is clamped to this. */
const MAX_ERROR_RATE = 0.25;

const EXISTS = new ReplyError('ERR item exists');
const FULL = new ReplyError('ERR non scaling filter is full');
const CANNOT_GROW = new ReplyError('ERR problem inserting into filter');
const RESERVE_ERRORS = {
  errorRate: new ReplyError('ERR bad error rate'),
  errorRateRange: new ReplyError('ERR error rate must be in the range (0.000000, 1.000000)'),
  capacity: new ReplyError('ERR bad capacity'),
  capacityRange: new ReplyError(`ERR capacity must be in the range [1, ${MAX_CAPACITY}]`),
  noExpansion: new ReplyError('ERR no expansion'),
  expansion: new ReplyError('ERR bad expansion'),
  expansionRange: new ReplyError(`ERR expansion must be in the range [0, ${MAX_EXPANSION}]`),
  contradiction: new ReplyError('Nonscaling filters cannot expand'),
};
const INSERT_ERRORS = {
  errorRate: new ReplyError('Bad error rate'),
  capacity: new ReplyError('Bad capacity'),
  expansion: new ReplyError('Bad expansion'),
};
const UNKNOWN_OPTION = new ReplyError('Unknown argument received');

/** The requested parameters of a new filter, initially the defaults. */
class FilterParameters {
  errorRate = 0.01;
  capacity = 100;
  expansion = 2;
  scales = true;

  readErrorRate(args: Args, index: number, malformedError: ReplyError, rangeError = malformedError): void {
    const errorRate = args.getDouble(index, malformedError);
    if (errorRate <= 0 || errorRate >= 1) throw rangeError;
    this.errorRate = Math.min(errorRate, MAX_ERROR_RATE);
  }

  toShape(): BloomShape {
    return planBloom(this.capacity, this.errorRate, this.expansion, this.scales && this.expansion > 0);
  }
}

const DEFAULT_PARAMETERS = new FilterParameters();

function parseReserveArgs(args: Args): FilterParameters {
  if (args.count > 7) throw createArityError('bf.reserve');
  const parameters = new FilterParameters();
  parameters.readErrorRate(args, 2, RESERVE_ERRORS.errorRate, RESERVE_ERRORS.errorRateRange);
  parameters.capacity = args.getInt(3, RESERVE_ERRORS.capacity);
  if (parameters.capacity < 1 || parameters.capacity > MAX_CAPACITY) throw RESERVE_ERRORS.capacityRange;
  let expands = false;
  // Other arguments are ignored, as in RedisBloom: a log that it wrote may contain them.
  for (let index = 4; index < args.count; index++) {
    if (args.is(index, 'NONSCALING')) parameters.scales = false;
    else if (args.is(index, 'EXPANSION')) {
      if (++index === args.count) throw RESERVE_ERRORS.noExpansion;
      parameters.expansion = args.getInt(index, RESERVE_ERRORS.expansion);
      expands = parameters.expansion !== 0;
    }
  }
  if (expands && !parameters.scales) throw RESERVE_ERRORS.contradiction;
  if (parameters.expansion < 0 || parameters.expansion > MAX_EXPANSION) throw RESERVE_ERRORS.expansionRange;
  return parameters;
}

/** Adds the arguments from `first` on, replying for each, and returns the number of replies. Stops at a full filter. */
function addItems(call: Call, first: number, parameters: FilterParameters | undefined): number {
  const { db, args, reply } = call;
  let entry = db.findForWrite(args, 1, bloomType);
  if (entry === undefined) {
    if (parameters === undefined) throw NOT_FOUND;
    entry = createFilter(call, parameters.toShape());
  }
  let addedCount = 0;
  let index = first;
  for (let result = AddResult.Added; index < args.count && result !== AddResult.Full; index++) {
    result = addItem(entry, args.buf, args.getStart(index), args.getSize(index));
    if (result === AddResult.Added) addedCount++;
    if (result === AddResult.Full) call.client.replyError(FULL, reply);
    else if (result === AddResult.CannotGrow) call.client.replyError(CANNOT_GROW, reply);
    else reply.boolean(result === AddResult.Added);
  }
  if (addedCount > 0) db.signalModified(entry, ADD_EVENT, addedCount);
  return index - first;
}

function addItemsWithArrayReply(call: Call, first: number, parameters: FilterParameters | undefined): void {
  const start = call.reply.size;
  call.reply.insertArrayHeader(start, addItems(call, first, parameters));
}

const reserve = defineCommand({
  name: 'BF.RESERVE',
  summary: 'Creates an empty Bloom filter for a number of items and a rate of false positives.',
  syntax: 'key error-rate capacity [EXPANSION expansion] [NONSCALING]',
  arity: -4,
  ...WRITES_FILTER,
  run(call) {
    const { db, args, reply } = call;
    const parameters = parseReserveArgs(args);
    if (db.findForWrite(args, 1, bloomType) !== undefined) throw EXISTS;
    db.signalModified(createFilter(call, parameters.toShape()), RESERVE_EVENT);
    reply.ok();
  },
});

const add = defineCommand({
  name: 'BF.ADD',
  summary: 'Adds an item to a Bloom filter, creating it if needed, and replies whether the item was new.',
  syntax: 'key item',
  arity: 3,
  ...WRITES_FILTER,
  run: (call) => addItems(call, 2, DEFAULT_PARAMETERS),
});

const madd = defineCommand({
  name: 'BF.MADD',
  summary: 'Adds items to a Bloom filter, creating it if needed, and replies for each whether it was new.',
  syntax: 'key item [item ...]',
  arity: -3,
  ...WRITES_FILTER,
  run: (call) => addItemsWithArrayReply(call, 2, DEFAULT_PARAMETERS),
});

const insert = defineCommand({
  name: 'BF.INSERT',
  summary: 'Adds items to a Bloom filter, creating it with the specified parameters if needed.',
  syntax:
    'key [CAPACITY capacity] [ERROR error-rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item [item ...]',
  arity: -4,
  ...WRITES_FILTER,
  run(call) {
    const { args } = call;
    const parameters = new FilterParameters();
    let creates = true;
    for (let index = 2; index < args.count - 1; index++) {
      if (args.is(index, 'ITEMS')) return addItemsWithArrayReply(call, index + 1, creates ? parameters : undefined);
      if (args.is(index, 'NOCREATE')) creates = false;
      else if (args.is(index, 'NONSCALING')) parameters.scales = false;
      else if (args.is(index, 'ERROR')) parameters.readErrorRate(args, ++index, INSERT_ERRORS.errorRate);
      else if (args.is(index, 'CAPACITY')) {
        parameters.capacity = args.getIntInRange(++index, 1, MAX_CAPACITY, INSERT_ERRORS.capacity);
      } else if (args.is(index, 'EXPANSION')) {
        parameters.expansion = args.getIntInRange(++index, 0, MAX_EXPANSION, INSERT_ERRORS.expansion);
      } else throw UNKNOWN_OPTION;
    }
    throw createArityError('bf.insert');
  },
});

export const addCommands = [reserve, add, madd, insert];
