/** The Lua API that scripts access as `redis` and as `server`. */
import { REDIS_VERSION, SERVER_NAME } from '../execution/identity.ts';
import { computeSha1 } from './cache.ts';
import type { CommandCaller } from './caller.ts';
import type { ScriptingContext } from './context.ts';
import type { Library } from './lua/lib/arguments.ts';
import { toNumber, toText } from './lua/numbers.ts';
import { LuaError, NONE, type Value, vm } from './lua/values.ts';
import { createTableWith } from './replies.ts';

/** The release whose behaviour Slotkeep follows. */
const VALKEY_VERSION = '9.1.0';
const LOG_LEVELS = ['trace', 'debug', 'info', 'warn'] as const;
const MAX_LOGGED_BYTES = 1024;
const LOG_FUEL = 1000;
const REPL_ALL = 3;

export function raiseError(message: string): never {
  throw new LuaError(createTableWith('err', `ERR ${message}`));
}

function encodeVersion(version: string): number {
  return version.split('.').reduce((sum, part) => sum * 256 + Number(part), 0);
}

function createReplyTable(args: Value[], createTable: (text: string) => Value): Value {
  const [text] = args;
  return args.length === 1 && typeof text === 'string'
    ? createTable(text)
    : createTableWith('err', 'ERR wrong number or type of arguments');
}

/** A message of one word has no error code, so it gets ERR. */
function createErrorReply(text: string): Value {
  const message = text.replace(/^-/, '').trimEnd();
  return createTableWith('err', message.includes(' ') ? message : `ERR ${message}`);
}

/** The part of the API that is also available while a library loads. */
export function createCommonApi({ logger }: ScriptingContext): Library {
  return {
    LOG_DEBUG: 0,
    LOG_VERBOSE: 1,
    LOG_NOTICE: 2,
    LOG_WARNING: 3,
    SERVER_NAME,
    REDIS_VERSION,
    REDIS_VERSION_NUM: encodeVersion(REDIS_VERSION),
    VALKEY_VERSION,
    VALKEY_VERSION_NUM: encodeVersion(VALKEY_VERSION),
    log(level, ...parts) {
      if (parts.length === 0) raiseError('server.log() requires two arguments or more.');
      const method =
        LOG_LEVELS[Math.trunc(toNumber(level) ?? raiseError('First argument must be a number (log level).'))];
      if (method === undefined) raiseError('Invalid log level.');
      vm.fuel -= LOG_FUEL;
      const texts = parts.flatMap((part) => toText(part)?.slice(0, MAX_LOGGED_BYTES) ?? []);
      const message = Buffer.from(texts.join(' ').slice(0, MAX_LOGGED_BYTES), 'latin1').toString();
      // Quoted, so that it cannot forge further log lines.
      logger[method]('A script says %s', JSON.stringify(message));
      return NONE;
    },
  };
}

export function createScriptApi(context: ScriptingContext, caller: CommandCaller): Library {
  return {
    ...createCommonApi(context),
    REPL_NONE: 0,
    REPL_AOF: 1,
    REPL_SLAVE: 2,
    REPL_REPLICA: 2,
    REPL_ALL,
    call: (...values) => caller.run(values, true),
    pcall: (...values) => caller.run(values, false),
    acl_check_cmd: (...values) => caller.isPermitted(values),
    error_reply: (...args) => createReplyTable(args, createErrorReply),
    status_reply: (...args) => createReplyTable(args, (text) => createTableWith('ok', text)),
    sha1hex(...args) {
      const text = args.length === 1 ? (toText(args[0]) ?? '') : raiseError('wrong number of arguments');
      vm.fuel -= text.length >>> 2;
      return computeSha1(text);
    },
    setresp(...args) {
      if (args.length !== 1) raiseError('server.setresp() requires one argument.');
      const version = toNumber(args[0]);
      if (version !== 2 && version !== 3) raiseError('RESP version must be 2 or 3.');
      caller.reply.resp3 = version === 3;
      return NONE;
    },
    /** Validated and ignored: a write that is not logged would be lost in a restart or a failover. */
    set_repl(...args) {
      if (args.length !== 1) raiseError('server.set_repl() requires one argument.');
      if (((toNumber(args[0]) ?? 0) & ~REPL_ALL) !== 0) {
        raiseError('Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.');
      }
      return NONE;
    },
  };
}

/** The API that only EVAL has. Without a debugger, `breakpoint` and `debug` have no effect in Valkey either. */
export const EVAL_API: Library = { replicate_commands: () => true, breakpoint: () => false, debug: () => NONE };
