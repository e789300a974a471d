/** Commands that move elements between lists, blocking or not. */

import type { Blocking } from '../../../execution/blocking.ts';
import { parseTimeoutSeconds } from '../../../execution/blocking-timeout.ts';
import type { Call } from '../../../execution/call.ts';
import { type Command, type CommandSpec, defineCommand } from '../../../execution/command.ts';
import { ArgsBuilder } from '../../../protocol/args.ts';
import { SYNTAX_ERROR } from '../../../protocol/errors.ts';
import { BAD_COUNT } from '../../shared/multi-pop.ts';
import { forEachElement, getListLength } from '../cursor.ts';
import { ListEnd } from '../layout.ts';
import { pushToList, removeFromEnd } from '../list.ts';
import { getListLimits, listType } from '../type.ts';
import {
  createEndCursor,
  END_NAMES,
  elementWriter,
  encodeElementArg,
  POP_EVENTS,
  PUSH_EVENTS,
  parseEnd,
  replyElement,
} from './common.ts';

const MOVE = {
  isQuick: true,
  flags: ['write', 'denyoom'],
  acl: ['list'],
  keys: [
    { first: 1, last: 1, flags: ['RW', 'access', 'delete'] },
    { first: 2, last: 2, flags: ['RW', 'insert'] },
  ],
} satisfies Partial<CommandSpec>;
const BLOCKING_MOVE = { ...MOVE, flags: [...MOVE.flags, 'blocking'] } satisfies Partial<CommandSpec>;

/** Returns false, without a reply, if the source is missing. */
function moveElement({ db, args, reply, keyspace }: Call, from: ListEnd, to: ListEnd): boolean {
  const source = db.findForWrite(args, 1, listType);
  if (source === undefined) return false;
  const foundDestination = db.findOrCreate(args, 2, listType);
  const destination = foundDestination.record === source.record ? source : foundDestination;
  const sizeBytes = replyElement(reply, createEndCursor(source, from));
  removeFromEnd(source, getListLimits(keyspace), from, 1);
  // The element has been removed from the source, but the reply ends with its bytes and a CRLF.
  pushToList(
    destination,
    getListLimits(keyspace),
    to,
    elementWriter.setText(reply.buf, reply.size - 2 - sizeBytes, sizeBytes),
  );
  db.signalModified(destination, PUSH_EVENTS[to], 0);
  db.signalModified(source, POP_EVENTS[from]);
  return true;
}

const lmove = defineCommand({
  ...MOVE,
  name: 'LMOVE',
  summary: 'Moves an element from one end of a list to one end of another, and replies with it.',
  syntax: 'source destination LEFT | RIGHT LEFT | RIGHT',
  arity: 5,
  run(call) {
    if (!moveElement(call, parseEnd(call.args, 3), parseEnd(call.args, 4))) call.reply.null();
  },
});

const rpoplpush = defineCommand({
  ...MOVE,
  name: 'RPOPLPUSH',
  summary: 'Moves the last element of a list to the head of another, and replies with it.',
  syntax: 'source destination',
  arity: 3,
  run(call) {
    if (!moveElement(call, ListEnd.Tail, ListEnd.Head)) call.reply.null();
  },
});

function parseBatchOptions({ args }: Call): { minCount: number; maxCount: number; keepsOrder: boolean } {
  if (args.count === 5) return { minCount: 1, maxCount: 1, keepsOrder: true };
  if (args.count !== 8 || !(args.is(5, 'COUNT') || args.is(5, 'EXACTLY'))) throw SYNTAX_ERROR;
  const maxCount = args.getIntInRange(6, 1, Number.POSITIVE_INFINITY, BAD_COUNT);
  if (!args.is(7, 'BULK') && !args.is(7, 'OBO')) throw SYNTAX_ERROR;
  return { minCount: args.is(5, 'EXACTLY') ? maxCount : 1, maxCount, keepsOrder: args.is(7, 'BULK') };
}

export const lmovem = defineCommand({
  ...MOVE,
  isQuick: false,
  name: 'LMOVEM',
  summary: 'Moves several elements to another list, one by one or in their order, and replies with them.',
  syntax: 'source destination LEFT | RIGHT LEFT | RIGHT [COUNT | EXACTLY count OBO | BULK]',
  arity: -5,
  run(call) {
    const { db, args, reply, keyspace } = call;
    const from = parseEnd(args, 3);
    const to = parseEnd(args, 4);
    const { minCount, maxCount, keepsOrder } = parseBatchOptions(call);
    const source = db.findForWrite(args, 1, listType);
    if (source === undefined || getListLength(source) < minCount) return reply.nullArray();
    const foundDestination = db.findOrCreate(args, 2, listType);
    const destination = foundDestination.record === source.record ? source : foundDestination;
    const count = Math.min(maxCount, getListLength(source));
    const elements = new ArgsBuilder();
    const firstIndex = from === ListEnd.Head ? 0 : getListLength(source) - count;
    forEachElement(source, firstIndex, count, (buf, start, size) => elements.add(buf, start, size));
    // Moved one by one between equal ends, the elements arrive in reverse order.
    const isReversed = !keepsOrder && from === to;
    reply.array(count);
    for (let i = 0; i < count; i++) reply.bulkArg(elements.args, isReversed ? count - 1 - i : i);
    removeFromEnd(source, getListLimits(keyspace), from, count);
    const pushesLastFirst = isReversed !== (to === ListEnd.Head);
    for (let i = 0; i < count; i++) {
      pushToList(
        destination,
        getListLimits(keyspace),
        to,
        encodeElementArg(elements.args, pushesLastFirst ? count - 1 - i : i),
      );
    }
    db.signalModified(destination, PUSH_EVENTS[to], 0);
    db.signalModified(source, POP_EVENTS[from], count);
  },
});

export function createMoveCommands(blocking: Blocking): Command[] {
  /** Returns true if the element was moved. */
  function moveOrBlock(call: Call, from: ListEnd, to: ListEnd): boolean {
    const timeoutMs = parseTimeoutSeconds(call, call.args.count - 1);
    if (moveElement(call, from, to)) return true;
    if (!blocking.block(call, { type: listType, firstKey: 1, keyCount: 1, timeoutMs })) call.reply.null();
    return false;
  }

  const blmove = defineCommand({
    ...BLOCKING_MOVE,
    name: 'BLMOVE',
    summary: 'Like LMOVE, but waits until the source has an element.',
    syntax: 'source destination LEFT | RIGHT LEFT | RIGHT timeout',
    arity: 6,
    run(call) {
      const { args, effects } = call;
      const from = parseEnd(args, 3);
      const to = parseEnd(args, 4);
      if (moveOrBlock(call, from, to)) effects.add('LMOVE').args(args, 1, 3).text(END_NAMES[from]).text(END_NAMES[to]);
    },
  });

  const brpoplpush = defineCommand({
    ...BLOCKING_MOVE,
    name: 'BRPOPLPUSH',
    summary: 'Like RPOPLPUSH, but waits until the source has an element.',
    syntax: 'source destination timeout',
    arity: 4,
    run(call) {
      if (moveOrBlock(call, ListEnd.Tail, ListEnd.Head)) call.effects.add('RPOPLPUSH').args(call.args, 1, 3);
    },
  });

  return [lmove, rpoplpush, blmove, brpoplpush];
}
