/** The filters that CLIENT LIST and CLIENT KILL share. A client must match all filters of the command. */

import type { Args } from './args.ts';
import { ReplyError, SYNTAX_ERROR } from './errors.ts';
import { parseInt64 } from './numbers.ts';

/** The fields of CLIENT LIST that filters read. */
export type FilteredFields = Record<'id' | 'age' | 'idle' | 'db', number> &
  Record<'addr' | 'laddr' | 'name' | 'flags' | 'capa' | 'user' | 'lib-name' | 'lib-ver', string>;

export type ClientFilter = (report: FilteredFields) => boolean;

export interface FilterContext {
  readonly callerId: number;
  readonly databaseCount: number;
  hasUser(name: string): boolean;
}

export const FILTER_SYNTAX =
  '[ID id [id ...]] [TYPE type] [USER name] [ADDR ip:port] [LADDR ip:port] [IP ip] [NAME name] [FLAGS letters] ' +
  '[LIB-NAME name] [LIB-VER version] [DB index] [CAPA letters] [MAXAGE seconds] [IDLE seconds] [SKIPME YES | NO]';

const TEXT_FIELDS = {
  ADDR: 'addr',
  LADDR: 'laddr',
  NAME: 'name',
  'LIB-NAME': 'lib-name',
  'LIB-VER': 'lib-ver',
} as const;
/** The CLIENT LIST flag of each client type. A normal client has none of them. */
const TYPE_FLAGS = new Map(Object.entries({ REPLICA: 'S', SLAVE: 'S', PUBSUB: 'P', PRIMARY: 'M', MASTER: 'M' }));

/** Parses the arguments from index 2. `skipsCaller` is the default of SKIPME. */
export function parseFilters(args: Args, context: FilterContext, skipsCaller: boolean): ClientFilter {
  const filters = new Map<string, ClientFilter>();
  let shouldSkipCaller = skipsCaller;
  for (let index = 2; index < args.count; index += 2) {
    if (index + 1 === args.count) throw SYNTAX_ERROR;
    const keyword = args.getKeyword(index);
    const name = keyword.replace(/^NOT-(?!MAXAGE|IDLE|SKIPME)/, '');
    if (name === 'SKIPME') {
      if (!args.is(index + 1, 'YES') && !args.is(index + 1, 'NO')) throw SYNTAX_ERROR;
      shouldSkipCaller = args.is(index + 1, 'YES');
      continue;
    }
    let filter: ClientFilter;
    if (name === 'ID') {
      const ids = parseIds(args, index + 1);
      index += ids.length - 1;
      const idSet = new Set(ids);
      filter = ({ id }) => idSet.has(id);
    } else filter = parseFilter(args, context, name, index + 1);
    filters.set(keyword, (report) => filter(report) === (name === keyword));
  }
  return (report) =>
    !(shouldSkipCaller && report.id === context.callerId) && [...filters.values()].every((filter) => filter(report));
}

function parseIds(args: Args, first: number): number[] {
  const ids: number[] = [];
  for (let index = first; index < args.count; index++) {
    const id = parseInt64(args.buf, args.getStart(index), args.getSize(index));
    if (id === undefined) break;
    if (id < 1) throw new ReplyError('ERR client-id should be greater than 0');
    ids.push(Number(id));
  }
  return ids;
}

function parseFilter(args: Args, context: FilterContext, name: string, index: number): ClientFilter {
  const text = args.getText(index);
  switch (name) {
    case 'TYPE': {
      const flag = TYPE_FLAGS.get(args.getKeyword(index));
      if (flag !== undefined) return ({ flags }) => flags.includes(flag);
      if (args.is(index, 'NORMAL')) return ({ flags }) => !/[SPM]/.test(flags);
      throw new ReplyError(`ERR Unknown client type '${args.getExcerpt(index)}'`);
    }
    case 'USER':
      if (!context.hasUser(text)) throw new ReplyError(`ERR No such user '${args.getExcerpt(index)}'`);
      return ({ user }) => user === text;
    case 'IP':
      return ({ addr }) => addr.replace(/^\[|\]?:\d+$/g, '') === text;
    case 'FLAGS':
    case 'CAPA': {
      const field = name === 'FLAGS' ? 'flags' : 'capa';
      if ((field === 'flags' ? /[^OSMPxbtRBdcuAUreTIiEN]/ : /[^r]/).test(text)) {
        throw new ReplyError(`ERR Unknown ${field} found in the provided filter: ${args.getExcerpt(index)}`);
      }
      const letters = [...new Set(text)];
      return (report) => letters.every((letter) => report[field].includes(letter));
    }
    case 'DB': {
      const dbIndex = args.getInt(index, new ReplyError('ERR DB is not an integer or out of range'));
      const maxDbIndex = context.databaseCount - 1;
      if (dbIndex < 0 || dbIndex > maxDbIndex)
        throw new ReplyError(`ERR DB number should be between 0 and ${maxDbIndex}`);
      return ({ db }) => db === dbIndex;
    }
    case 'MAXAGE':
    case 'IDLE': {
      const seconds = args.getInt(index, new ReplyError(`ERR ${name.toLowerCase()} is not an integer or out of range`));
      if (seconds <= 0) throw new ReplyError(`ERR ${name.toLowerCase()} should be greater than 0`);
      return ({ age, idle }) => (name === 'IDLE' ? idle : age) >= seconds;
    }
    default:
      if (!Object.hasOwn(TEXT_FIELDS, name)) throw SYNTAX_ERROR;
      return (report) => report[TEXT_FIELDS[name as keyof typeof TEXT_FIELDS]] === text;
  }
}

/** Formats one line of CLIENT LIST. */
export function formatReport(report: FilteredFields): string {
  const fields = Object.entries(report).map(([name, value]) => `${name}=${value}`);
  return `${fields.join(' ')}\n`;
}
