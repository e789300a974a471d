/** Commands that transfer a Bloom filter in chunks. A chunk's cursor is its end offset in the bitmaps, plus one. */

import { defineCommand } from '../../../execution/command.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import { copyBytes } from '../../../protocol/bytes.ts';
import { ReplyError } from '../../../protocol/errors.ts';
import { getShape } from '../bloom.ts';
import { decodeHeader, encodeHeader, findBitmapRange } from '../chunks.ts';
import { bloomType } from '../type.ts';
import { createFilter, NOT_FOUND, READS_FILTER, requireFilter, WRITES_FILTER } from './common.ts';

const LOAD_EVENT = defineKeyEvent('bf.loadchunk', 'd');
const HEADER_CURSOR = 1;
const MAX_CHUNK_BYTES = 16 * 1024 * 1024;

const BAD_DUMP_CURSOR = new ReplyError('Second argument must be numeric');
const BAD_LOAD_CURSOR = new ReplyError('ERR Second argument must be numeric');
const BAD_DATA = new ReplyError('ERR received bad data');
const OUTSIDE_FILTERS = new ReplyError('ERR invalid offset - no link found');
const CHUNK_TOO_BIG = new ReplyError('ERR invalid chunk - Too big for current filter');

const scandump = defineCommand({
  name: 'BF.SCANDUMP',
  summary: 'Replies with the next cursor and chunk of a Bloom filter. Cursor 0 starts a dump and ends it.',
  syntax: 'key cursor',
  arity: 3,
  ...READS_FILTER,
  run(call) {
    const { args, reply } = call;
    const entry = requireFilter(call);
    const cursor = args.getInt(2, BAD_DUMP_CURSOR);
    reply.array(2);
    if (cursor === 0) {
      const header = encodeHeader(getShape(entry));
      reply.integer(HEADER_CURSOR);
      return reply.bulk(header, 0, header.size);
    }
    const bitmapRange = findBitmapRange(entry, cursor - HEADER_CURSOR);
    if (bitmapRange === undefined) {
      reply.integer(0);
      return reply.bulkText('');
    }
    const size = Math.min(bitmapRange.size, MAX_CHUNK_BYTES);
    reply.integer(cursor + size);
    reply.bulk(bitmapRange.buf, bitmapRange.start, size);
  },
});

const loadchunk = defineCommand({
  name: 'BF.LOADCHUNK',
  summary: 'Rebuilds a Bloom filter from the cursors and chunks of BF.SCANDUMP, one pair at a time.',
  syntax: 'key cursor chunk',
  arity: 4,
  ...WRITES_FILTER,
  run(call) {
    const { db, args, reply } = call;
    const cursor = args.getInt(2, BAD_LOAD_CURSOR);
    const size = args.getSize(3);
    let entry = db.findForWrite(args, 1, bloomType);
    if (entry === undefined) {
      if (cursor !== HEADER_CURSOR) throw NOT_FOUND;
      const shape = decodeHeader(args.buf, args.getStart(3), size);
      if (shape === undefined) throw BAD_DATA;
      entry = createFilter(call, shape);
    } else {
      if (cursor <= 0 || cursor < size) throw BAD_DATA;
      const bitmapRange = findBitmapRange(entry, cursor - size - HEADER_CURSOR);
      if (bitmapRange === undefined) throw OUTSIDE_FILTERS;
      if (size > bitmapRange.size) throw CHUNK_TOO_BIG;
      copyBytes(args.buf, args.getStart(3), bitmapRange.buf, bitmapRange.start, size);
    }
    db.signalModified(entry, LOAD_EVENT);
    reply.ok();
  },
});

export const chunkCommands = [scandump, loadchunk];
