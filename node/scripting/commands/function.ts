/** FUNCTION, which manages function libraries. Its writes are logged verbatim. */
import { FormatError } from '../../codec/format.ts';
import { Payload, writeLibraries } from '../../codec/payload.ts';
import { RdbWriter } from '../../codec/writer.ts';
import type { Call } from '../../execution/call.ts';
import { type Command, type CommandFlag, type CommandSpec, defineCommand } from '../../execution/command.ts';
import { releaseBuffer } from '../../protocol/buffer-pool.ts';
import { createSubcommandError, ReplyError } from '../../protocol/errors.ts';
import { Glob } from '../../protocol/glob.ts';
import type { RespWriter } from '../../protocol/resp-writer.ts';
import { FLAGS_BY_NAME } from '../flags.ts';
import type { Functions } from '../functions.ts';
import type { RegisteredFunction } from '../registration.ts';
import type { Scripting } from '../scripting.ts';
import { createKillSubcommand, hasFlushMode } from './script.ts';

const acl = ['scripting'] as const;

/** Defines a subcommand that changes the libraries. It replies with the name that `change` returns, or with OK. */
function defineWriteSubcommand(flags: CommandFlag[], change: (call: Call) => unknown): Partial<CommandSpec> {
  return {
    flags: ['write', ...flags, 'noscript'],
    acl,
    tips: ['request_policy:all_shards', 'response_policy:all_succeeded'],
    run(call) {
      call.keyspace.lastWriteOffsets.recordKeylessRead();
      const name = change(call);
      call.keyspace.changeCount++;
      call.keyspace.lastWriteOffsets.recordWriteToAll();
      if (typeof name === 'string') call.reply.bulkText(name);
      else call.reply.ok();
    },
  };
}

function loadLibrary(functions: Functions, { args }: Call): string {
  for (let i = 2; i < args.count - 1; i++) {
    if (!args.is(i, 'REPLACE')) throw new ReplyError(`ERR Unknown option given: ${args.getExcerpt(i)}`);
  }
  return functions.add([args.getText(args.count - 1)], args.count > 3 ? 'REPLACE' : 'APPEND', (name) => `'${name}'`)[0];
}

function restoreLibraries(functions: Functions, { args }: Call): void {
  if (args.count > 4) throw createSubcommandError('FUNCTION', args.getExcerpt(1));
  const policy = args.count === 4 ? args.getKeyword(3) : 'APPEND';
  if (policy !== 'FLUSH' && policy !== 'APPEND' && policy !== 'REPLACE') {
    throw new ReplyError('ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.');
  }
  const payload = new Payload(args.buf, args.getStart(2), args.getSize(2));
  if (!payload.hasValidChecksum) {
    throw new ReplyError('ERR DUMP payload version or checksum are wrong');
  }
  try {
    functions.add(payload.readLibraries(), policy, (name) => name);
  } catch (error) {
    throw error instanceof FormatError ? new ReplyError(`ERR ${error.message}`) : error;
  }
}

function flushLibraries(functions: Functions, { args }: Call): void {
  if (args.count > 3) throw createSubcommandError('FUNCTION', args.getExcerpt(1));
  if (!hasFlushMode(args)) throw new ReplyError('ERR FUNCTION FLUSH only supports SYNC|ASYNC option');
  functions.remove();
}

function replyDump({ libraries }: Functions, { keyspace, reply }: Call): void {
  keyspace.lastWriteOffsets.recordKeylessRead();
  const out = new RdbWriter(keyspace.rdbSettings);
  writeLibraries(
    out,
    [...libraries.values()].map(({ code }) => code),
  );
  reply.bulk(out.buf, 0, out.size);
  releaseBuffer(out.buf);
}

function writeTexts(reply: RespWriter, ...texts: string[]): void {
  for (const text of texts) reply.bulkText(text);
}

function writeFunctionInfo(reply: RespWriter, { name, description, flags }: RegisteredFunction): void {
  reply.map(3);
  writeTexts(reply, 'name', name, 'description');
  if (description === undefined) reply.null();
  else reply.bulkText(description);
  reply.bulkText('flags');
  const flagEntries = [...FLAGS_BY_NAME].filter(([, flag]) => flags & flag);
  reply.set(flagEntries.length);
  for (const [flagName] of flagEntries) reply.status(flagName);
}

function replyList(functions: Functions, { args, keyspace, reply }: Call): void {
  keyspace.lastWriteOffsets.recordKeylessRead();
  let includesCode = false;
  let glob: Glob | undefined;
  for (let i = 2; i < args.count; i++) {
    if (!includesCode && args.is(i, 'WITHCODE')) includesCode = true;
    else if (glob === undefined && args.is(i, 'LIBRARYNAME')) {
      if (++i === args.count) throw new ReplyError('ERR library name argument was not given');
      glob = new Glob(args.getText(i).toLowerCase());
    } else throw new ReplyError(`ERR Unknown argument ${args.getExcerpt(i)}`);
  }
  const matchingLibraries = [...functions.libraries].filter(([name]) => glob?.matchesText(name.toLowerCase()) ?? true);
  reply.array(matchingLibraries.length);
  for (const [name, library] of matchingLibraries) {
    reply.map(includesCode ? 4 : 3);
    writeTexts(reply, 'library_name', name, 'engine', 'LUA', 'functions');
    reply.array(functions.listFunctions(library).length);
    for (const registered of functions.listFunctions(library)) writeFunctionInfo(reply, registered);
    if (includesCode) writeTexts(reply, 'library_code', library.code);
  }
}

function replyStats({ yieldedScript, functions }: Scripting, { keyspace, reply }: Call): void {
  reply.map(2);
  reply.bulkText('running_script');
  if (yieldedScript?.functionName === undefined) reply.null();
  else {
    reply.map(3);
    writeTexts(reply, 'name', yieldedScript.functionName, 'command');
    reply.bulkTexts(yieldedScript.request);
    reply.bulkText('duration_ms');
    reply.integer(Math.floor(keyspace.platform.clock.readMonotonicMs() - yieldedScript.startMs));
  }
  reply.bulkText('engines');
  reply.map(1);
  reply.bulkText('LUA');
  reply.map(2);
  reply.bulkText('libraries_count');
  reply.integer(functions.libraries.size);
  reply.bulkText('functions_count');
  reply.integer(functions.usage.functionCount);
}

export function createFunctionCommand(scripting: Scripting): Command {
  const { functions } = scripting;
  return defineCommand({
    name: 'FUNCTION',
    summary: 'Manages the libraries of functions.',
    arity: -2,
    acl,
    subcommands: [
      {
        name: 'LOAD',
        summary: 'Adds a library, and replies with its name.',
        syntax: '[REPLACE] code',
        arity: -3,
        ...defineWriteSubcommand(['denyoom'], (call) => loadLibrary(functions, call)),
      },
      {
        name: 'DELETE',
        summary: 'Removes a library.',
        syntax: 'library',
        arity: 3,
        ...defineWriteSubcommand([], ({ args }) => functions.remove(args.getText(2))),
      },
      {
        name: 'FLUSH',
        summary: 'Removes all libraries.',
        syntax: '[ASYNC | SYNC]',
        arity: -2,
        ...defineWriteSubcommand([], (call) => flushLibraries(functions, call)),
      },
      {
        name: 'RESTORE',
        summary: 'Adds the libraries in a payload of FUNCTION DUMP, all or none.',
        syntax: 'payload [FLUSH | APPEND | REPLACE]',
        arity: -3,
        ...defineWriteSubcommand(['denyoom'], (call) => restoreLibraries(functions, call)),
      },
      {
        name: 'DUMP',
        summary: 'Replies with all libraries as one payload.',
        arity: 2,
        flags: ['noscript'],
        acl,
        run: (call) => replyDump(functions, call),
      },
      {
        name: 'LIST',
        summary: 'Describes the libraries and their functions.',
        syntax: '[LIBRARYNAME pattern] [WITHCODE]',
        arity: -2,
        flags: ['noscript'],
        acl,
        tips: ['nondeterministic_output_order'],
        run: (call) => replyList(functions, call),
      },
      {
        name: 'STATS',
        summary: 'Reports the running function, and how many there are.',
        arity: 2,
        flags: ['noscript', 'allow_busy'],
        acl,
        tips: ['nondeterministic_output', 'request_policy:all_shards', 'response_policy:special'],
        run: (call) => replyStats(scripting, call),
      },
      createKillSubcommand(scripting, 'function'),
    ],
  });
}
