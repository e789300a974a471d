/** Commands that push elements at the ends of a list. */
import { type Command, defineCommand } from '../../../execution/command.ts';
import { getListLength } from '../cursor.ts';
import { ListEnd } from '../layout.ts';
import { pushToList } from '../list.ts';
import { getListLimits, listType } from '../type.ts';
import { encodeElementArg, PUSH_EVENTS } from './common.ts';

function definePush(name: string, end: ListEnd, createsKey: boolean): Command {
  const target = `${end === ListEnd.Head ? 'head' : 'tail'} of a list${createsKey ? '' : ' that exists'}`;
  return defineCommand({
    name,
    summary: `Adds elements, one after another, at the ${target}, and replies with its length.`,
    syntax: 'key element [element ...]',
    arity: -3,
    flags: ['write', 'denyoom', 'fast'],
    acl: ['list'],
    keys: [{ first: 1, last: 1, flags: ['RW', 'insert'] }],
    run({ db, args, reply, keyspace }) {
      const list = createsKey ? db.findOrCreate(args, 1, listType) : db.findForWrite(args, 1, listType);
      if (list === undefined) return reply.integer(0);
      for (let index = 2; index < args.count; index++)
        pushToList(list, getListLimits(keyspace), end, encodeElementArg(args, index));
      reply.integer(getListLength(list));
      db.signalModified(list, PUSH_EVENTS[end], args.count - 2);
    },
  });
}

export const pushCommands = [
  definePush('LPUSH', ListEnd.Head, true),
  definePush('RPUSH', ListEnd.Tail, true),
  definePush('LPUSHX', ListEnd.Head, false),
  definePush('RPUSHX', ListEnd.Tail, false),
];
