/** Commands that measure, read and write parts of a string. */

import { type CommandSpec, defineCommand } from '../../../execution/command.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import { copyBytes } from '../../../protocol/bytes.ts';
import { ReplyError } from '../../../protocol/errors.ts';
import { checkStringSize } from '../size-limit.ts';
import { StringEncoding } from '../string.ts';
import { stringType } from '../type.ts';

const APPEND_EVENT = defineKeyEvent('append', '$');
const SETRANGE_EVENT = defineKeyEvent('setrange', '$');
const NEGATIVE_OFFSET = new ReplyError('ERR offset is out of range');

const strlen = defineCommand({
  name: 'STRLEN',
  summary: 'Replies with the length of a string in bytes.',
  syntax: 'key',
  arity: 2,
  flags: ['readonly', 'fast'],
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['RO'] }],
  run: ({ db, args, reply }) => reply.integer(db.find(args, 1, stringType)?.size ?? 0),
});

const append = defineCommand({
  name: 'APPEND',
  summary: 'Appends bytes to a string, creating it if needed.',
  syntax: 'key value',
  arity: 3,
  flags: ['write', 'denyoom', 'fast'],
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'insert'] }],
  run({ db, args, reply, keyspace }) {
    let entry = db.findForWrite(args, 1, stringType);
    if (entry === undefined) entry = db.setString(args, 1, undefined, 2, undefined);
    else {
      const offset = entry.size;
      checkStringSize(keyspace, offset + args.getSize(2));
      entry.extend(StringEncoding.Raw, offset + args.getSize(2));
      copyBytes(args.buf, args.getStart(2), entry.buf, entry.start + offset, args.getSize(2));
    }
    db.signalModified(entry, APPEND_EVENT);
    reply.integer(entry.size);
  },
});

const setrange = defineCommand({
  name: 'SETRANGE',
  summary: 'Overwrites a string from an offset on, padding it with zero bytes if needed.',
  syntax: 'key offset value',
  arity: 4,
  flags: ['write', 'denyoom'],
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
  run({ db, args, reply, keyspace }) {
    const offset = args.getInt(2);
    if (offset < 0) throw NEGATIVE_OFFSET;
    const old = db.findForWrite(args, 1, stringType);
    const oldSize = old?.size ?? 0;
    if (args.getSize(3) === 0) return reply.integer(oldSize);
    const end = offset + args.getSize(3);
    checkStringSize(keyspace, end);
    const entry = old ?? db.create(args, 1, stringType);
    if (end > oldSize || entry.encoding !== StringEncoding.Raw)
      entry.convertEncoding(StringEncoding.Raw, Math.max(end, oldSize));
    if (offset > oldSize) entry.buf.bytes.fill(0, entry.start + oldSize, entry.start + offset);
    copyBytes(args.buf, args.getStart(3), entry.buf, entry.start + offset, args.getSize(3));
    db.signalModified(entry, SETRANGE_EVENT);
    reply.integer(entry.size);
  },
});

const getrange: CommandSpec = {
  name: 'GETRANGE',
  summary: 'Replies with the bytes of a string between two offsets, both included. Negative ones count from the end.',
  syntax: 'key start end',
  arity: 4,
  flags: ['readonly'],
  isQuick: true,
  acl: ['string'],
  keys: [{ first: 1, last: 1, flags: ['RO', 'access'] }],
  run({ db, args, reply }) {
    const start = args.getInt64(2);
    const end = args.getInt64(3);
    const entry = db.find(args, 1, stringType);
    if (entry === undefined || (start < 0 && start > end)) return reply.bulkText('');
    const first = resolveOffset(entry.size, Number(start));
    const size = Math.min(resolveOffset(entry.size, Number(end)) + 1, entry.size) - first;
    if (size > 0) reply.bulk(entry.buf, entry.start + first, size);
    else reply.bulkText('');
  },
};

function resolveOffset(size: number, offset: number): number {
  return offset < 0 ? Math.max(size + offset, 0) : offset;
}

const substr = defineCommand({ ...getrange, name: 'SUBSTR', summary: 'Another name for GETRANGE.' });

export const rangeCommands = [strlen, append, setrange, defineCommand(getrange), substr];
