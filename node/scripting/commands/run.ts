/** The commands that run Lua: EVAL, EVALSHA, FCALL and their read-only forms. */

import { type Command, type CommandFlag, type CommandSpec, defineCommand } from '../../execution/command.ts';
import { CLUSTER_ENABLED } from '../../execution/shared-settings.ts';
import type { Args } from '../../protocol/args.ts';
import { NOT_AN_INTEGER, ReplyError } from '../../protocol/errors.ts';
import { parseScriptFlags, ScriptFlag, UNDECLARED } from '../flags.ts';
import type { Program } from '../runner.ts';
import type { Scripting } from '../scripting.ts';

export const NO_SCRIPT = new ReplyError('NOSCRIPT No matching script.');
const NO_FUNCTION = new ReplyError('ERR Function not found');
const BAD_KEY_COUNT = new ReplyError('ERR Bad number of keys provided');
const WRITES_IN_READ_ONLY = new ReplyError('ERR Can not execute a script with write flag using *_ro command.');
const NOT_IN_CLUSTER = new ReplyError("ERR Can not run script on cluster, 'no-cluster' flag is set.");
const SHEBANG = 0x2321;

/** How a command identifies the code to run: by text, by SHA-1 or by function name. */
interface CodeSource {
  name: string;
  description: string;
  argument: string;
  badKeyCount: ReplyError;
  /** Returns undefined if the code does not exist; `find` then throws the error. */
  getFlags(args: Args): number | undefined;
  find(args: Args): Program;
}

function parseKeyCount(args: Args, error: ReplyError): number {
  const count = args.getInt(2, error);
  if (count > args.count - 3) throw new ReplyError("ERR Number of keys can't be greater than number of args");
  if (count < 0) throw new ReplyError("ERR Number of keys can't be negative");
  return count;
}

/** Returns the command flags that correspond to a script's `flags`. */
function getCommandFlags(flags: number, isReadOnly: boolean): CommandFlag[] {
  const result: CommandFlag[] = flags & ScriptFlag.AllowStale ? ['stale'] : [];
  if (isReadOnly || flags & ScriptFlag.NoWrites) return [...result, 'readonly'];
  if (flags & ScriptFlag.Undeclared) return [...result, 'may_replicate'];
  return flags & ScriptFlag.AllowOom ? [...result, 'write'] : [...result, 'write', 'denyoom'];
}

function createRunCommand(scripting: Scripting, source: CodeSource, isReadOnly: boolean): Command {
  const effectiveCommands: (Command | undefined)[] = Array.from({ length: ScriptFlag.Combinations });
  const isClustered = scripting.context.config.get(CLUSTER_ENABLED).value;
  const spec: CommandSpec = {
    name: source.name + (isReadOnly ? '_RO' : ''),
    summary: `Runs ${source.description}${isReadOnly ? ', which may only read' : ''}.`,
    syntax: `${source.argument} numkeys [key ...] [arg ...]`,
    arity: -3,
    flags: [isReadOnly ? 'readonly' : 'may_replicate', 'noscript', 'stale', 'skip_monitor', 'no_mandatory_keys'],
    acl: ['scripting'],
    keys: [{ countIndex: 2, flags: isReadOnly ? ['RO', 'access'] : ['RW', 'access', 'update'] }],
    getEffectiveCommand(args) {
      const flags = source.getFlags(args) ?? UNDECLARED;
      return (effectiveCommands[flags] ??= defineCommand({ ...spec, flags: getCommandFlags(flags, isReadOnly) }));
    },
    run(call, command) {
      const keyCount = parseKeyCount(call.args, source.badKeyCount);
      const additionCountBefore = scripting.cache.additionCount;
      const program = source.find(call.args);
      const { flags } = program;
      if (flags & ScriptFlag.NoCluster && isClustered) throw NOT_IN_CLUSTER;
      if (isReadOnly && (flags & (ScriptFlag.Undeclared | ScriptFlag.NoWrites)) === 0) throw WRITES_IN_READ_ONLY;
      scripting.engine.runner.run(call, command, program, isReadOnly ? flags | ScriptFlag.NoWrites : flags, keyCount);
      // Compilation consumes no fuel, so a call that compiled cannot be assumed to have been quick.
      call.wasQuick &&= scripting.cache.additionCount === additionCountBefore;
    },
  };
  return defineCommand(spec);
}

function parseDeclaredFlags(args: Args): number | undefined {
  if (args.getSize(1) < 2 || args.buf.view.getUint16(args.getStart(1)) !== SHEBANG) return UNDECLARED;
  try {
    return parseScriptFlags(args.getText(1));
  } catch (error) {
    if (error instanceof ReplyError) return undefined;
    throw error;
  }
}

export function createRunCommands(scripting: Scripting): Command[] {
  const { cache, functions } = scripting;
  const sources: CodeSource[] = [
    {
      name: 'EVAL',
      description: 'a Lua script',
      argument: 'script',
      badKeyCount: NOT_AN_INTEGER,
      getFlags: parseDeclaredFlags,
      find: (args) => cache.touch(scripting.getScript(args, 1, false)),
    },
    {
      name: 'EVALSHA',
      description: 'a cached script',
      argument: 'sha1',
      badKeyCount: NOT_AN_INTEGER,
      getFlags: (args) => cache.find(args, 1)?.flags,
      find(args) {
        const script = cache.find(args, 1);
        if (script === undefined) throw NO_SCRIPT;
        return cache.touch(script);
      },
    },
    {
      name: 'FCALL',
      description: 'a function of a library',
      argument: 'function',
      badKeyCount: BAD_KEY_COUNT,
      getFlags: (args) => functions.find(args.getText(1))?.flags,
      find(args) {
        scripting.context.keyspace.lastWriteOffsets.recordKeylessRead();
        const registeredFunction = functions.find(args.getText(1));
        if (registeredFunction === undefined) throw NO_FUNCTION;
        return registeredFunction;
      },
    },
  ];
  return sources.flatMap((source) => [
    createRunCommand(scripting, source, false),
    createRunCommand(scripting, source, true),
  ]);
}
