/** Runs a library's code to collect the functions that it registers. */
import { ReplyError } from '../protocol/errors.ts';
import { createCommonApi, raiseError } from './api.ts';
import type { ScriptingContext } from './context.ts';
import { FLAGS_BY_NAME, stripShebang } from './flags.ts';
import { BAD_NAME, isValidName } from './libraries.ts';
import { compile } from './lua/compiler/compile.ts';
import { allocate, beginRun } from './lua/memory.ts';
import { toText } from './lua/numbers.ts';
import { strictMetatable } from './lua/operators.ts';
import { asLuaError, beginScript, continueScript, endScript } from './lua/stack.ts';
import { Table } from './lua/table.ts';
import { type LuaFunction, NONE, type Value, vm } from './lua/values.ts';
import { getErrorMessage, refuel } from './runner.ts';

const LOAD_TIMEOUT_MS = 500;
/** The heap that a library's API table and a function's entry in the index retain. */
const OVERHEAD_BYTES = { perLibrary: 1024, perFunction: 256 };
const NAMED_ARGUMENTS: Value[] = ['function_name', 'callback', 'description', 'flags'];
const REGISTER_API_NAME = 'server.register_function';

export interface RegisteredFunction {
  readonly name: string;
  readonly description: string | undefined;
  readonly flags: number;
  readonly body: LuaFunction;
}

export interface LoadedLibrary {
  readonly functions: readonly RegisteredFunction[];
  /** An estimate of the heap that its compiled code and its registrations retain. */
  readonly compiledBytes: number;
}

function parseFlags(list: Value): number {
  if (list === undefined) return 0;
  if (!(list instanceof Table))
    raiseError(`flags argument to ${REGISTER_API_NAME} must be a table representing function flags`);
  let flags = 0;
  for (let index = 1; list.get(index) !== undefined; index++) {
    flags |= FLAGS_BY_NAME.get(toText(list.get(index))?.toLowerCase() ?? '') ?? raiseError('unknown flag given');
  }
  return flags;
}

function parseNamedArguments(table: Value): RegisteredFunction {
  if (!(table instanceof Table)) {
    raiseError(
      `calling ${REGISTER_API_NAME} with a single argument is only applicable to Lua table (representing named arguments).`,
    );
  }
  for (const [key] of table.entries())
    if (!NAMED_ARGUMENTS.includes(key)) raiseError(`unknown argument given to ${REGISTER_API_NAME}`);
  const getText = (key: string) =>
    table.get(key) === undefined
      ? undefined
      : (toText(table.get(key)) ?? raiseError(`${key} argument given to ${REGISTER_API_NAME} must be a string`));
  const name = getText('function_name') ?? raiseError(`${REGISTER_API_NAME} must get a function name argument`);
  const body = table.get('callback') ?? raiseError(`${REGISTER_API_NAME} must get a callback argument`);
  if (typeof body !== 'function') raiseError(`callback argument given to ${REGISTER_API_NAME} must be a function`);
  return { name, body, description: getText('description'), flags: parseFlags(table.get('flags')) };
}

function parseRegistration(args: Value[]): RegisteredFunction {
  if (args.length === 1) return parseNamedArguments(args[0]);
  if (args.length !== 2) raiseError(`wrong number of arguments to ${REGISTER_API_NAME}`);
  const name = toText(args[0]) ?? raiseError(`first argument to ${REGISTER_API_NAME} must be a string`);
  const body =
    typeof args[1] === 'function' ? args[1] : raiseError(`second argument to ${REGISTER_API_NAME} must be a function`);
  return { name, body, description: undefined, flags: 0 };
}

/**
 * `isTrusted` is for a library that a node has loaded before. Its timeout is longer, so that a slow host does not lose
 * it.
 */
export function registerLibrary(
  context: ScriptingContext,
  globals: Table,
  code: string,
  isTrusted: boolean,
): LoadedLibrary {
  let compiledBytes = OVERHEAD_BYTES.perLibrary;
  const functions = new Map<string, RegisteredFunction>();
  const api = Table.readOnly(
    {
      ...createCommonApi(context),
      register_function(...args) {
        if (vm.loadingGlobals?.get('redis') !== api)
          raiseError(`${REGISTER_API_NAME} can only be called on FUNCTION LOAD command`);
        const registered = parseRegistration(args);
        if (!isValidName(registered.name)) raiseError(BAD_NAME);
        if (functions.has(registered.name.toLowerCase())) raiseError('Function already exists in the library');
        const sizeBytes =
          OVERHEAD_BYTES.perFunction + 2 * registered.name.length + (registered.description?.length ?? 0);
        allocate(sizeBytes);
        compiledBytes += sizeBytes;
        functions.set(registered.name.toLowerCase(), registered);
        return NONE;
      },
    },
    strictMetatable,
  );
  beginRun();
  try {
    const chunk = compile(stripShebang(code), { globals, chunkName: 'user_function', isLibrary: true });
    if (!('body' in chunk))
      throw new ReplyError(`ERR Error compiling function: ${chunk.formatMessage('user_function')}`);
    compiledBytes += chunk.sizeBytes;
    const { clock } = context.keyspace.platform;
    const deadlineMs = clock.readMonotonicMs() + LOAD_TIMEOUT_MS * (isTrusted ? 20 : 1);
    vm.loadingGlobals = Table.readOnly({ redis: api, server: api }, strictMetatable);
    for (beginScript(chunk.body()); !continueScript(); refuel())
      if (clock.readMonotonicMs() > deadlineMs) raiseError('FUNCTION LOAD timeout');
  } catch (error) {
    if (error instanceof ReplyError) throw error;
    throw new ReplyError(`ERR Error registering functions: ${getErrorMessage(asLuaError(error).value)}`);
  } finally {
    vm.loadingGlobals = undefined;
    endScript();
  }
  if (functions.size === 0) throw new ReplyError('ERR No functions registered');
  return { functions: [...functions.values()], compiledBytes };
}
