/** Commands that test items and describe a Bloom filter. */

import type { Call } from '../../../execution/call.ts';
import { defineCommand } from '../../../execution/command.ts';
import { createArityError, ReplyError } from '../../../protocol/errors.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import { getShape, mayContain } from '../bloom.ts';
import { BloomOptions, type BloomShape, sumFilterField } from '../shape.ts';
import { bloomType } from '../type.ts';
import { READS_FILTER, requireFilter } from './common.ts';

const UNKNOWN_INFO_FIELD = new ReplyError('Invalid information value');

/** As in RedisBloom, a key of another type contains no item and is not an error. */
function replyPresence({ db, args, reply }: Call): void {
  const entry = db.find(args, 1);
  const isFilter = entry?.type === bloomType;
  for (let index = 2; index < args.count; index++) {
    reply.boolean(isFilter && mayContain(entry, args.buf, args.getStart(index), args.getSize(index)));
  }
}

const exists = defineCommand({
  name: 'BF.EXISTS',
  summary: 'Replies whether an item may have been added to a Bloom filter. There are no false negatives.',
  syntax: 'key item',
  arity: 3,
  ...READS_FILTER,
  run: replyPresence,
});

const mexists = defineCommand({
  name: 'BF.MEXISTS',
  summary: 'Replies for each item whether it may have been added to a Bloom filter.',
  syntax: 'key item [item ...]',
  arity: -3,
  ...READS_FILTER,
  run(call) {
    call.reply.array(call.args.count - 2);
    replyPresence(call);
  },
});

const card = defineCommand({
  name: 'BF.CARD',
  summary: 'Replies with the number of items that were added to a Bloom filter as new.',
  syntax: 'key',
  arity: 2,
  ...READS_FILTER,
  run({ db, args, reply }) {
    const entry = db.find(args, 1, bloomType);
    reply.integer(entry === undefined ? 0 : sumFilterField(getShape(entry), 'items'));
  },
});

interface InfoField {
  option: string;
  label: string;
  value: number | undefined;
}

function getInfoFields(shape: BloomShape, sizeBytes: number): InfoField[] {
  const expansion = shape.options === BloomOptions.Scaling ? shape.expansion : undefined;
  return [
    { option: 'CAPACITY', label: 'Capacity', value: sumFilterField(shape, 'capacity') },
    { option: 'SIZE', label: 'Size', value: sizeBytes },
    { option: 'FILTERS', label: 'Number of filters', value: shape.filters.length },
    { option: 'ITEMS', label: 'Number of items inserted', value: sumFilterField(shape, 'items') },
    { option: 'EXPANSION', label: 'Expansion rate', value: expansion },
  ];
}

function replyInfoFields(reply: RespWriter, fields: InfoField[], hasLabels: boolean): void {
  if (hasLabels) reply.map(fields.length);
  else reply.array(fields.length);
  for (const { label, value } of fields) {
    if (hasLabels) reply.status(label);
    if (value === undefined) reply.null();
    else reply.integer(value);
  }
}

const info = defineCommand({
  name: 'BF.INFO',
  summary: 'Describes a Bloom filter: its capacity, memory, filters, items and growth.',
  syntax: 'key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]',
  arity: -2,
  ...READS_FILTER,
  run(call) {
    const { args, reply } = call;
    if (args.count > 3) throw createArityError('bf.info');
    const entry = requireFilter(call);
    const shape = getShape(entry);
    const fields = getInfoFields(shape, entry.size + sumFilterField(shape, 'bits') / 8);
    if (args.count === 2) return replyInfoFields(reply, fields, true);
    const selectedFields = fields.filter(({ option }) => args.is(2, option));
    if (selectedFields.length === 0) throw UNKNOWN_INFO_FIELD;
    replyInfoFields(reply, selectedFields, reply.resp3);
  },
});

export const queryCommands = [exists, mexists, card, info];
