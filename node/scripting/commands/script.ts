/** SCRIPT, which manages the cache of scripts. */

import { BROADCAST_TIPS, type Command, type CommandSpec, defineCommand } from '../../execution/command.ts';
import type { Args } from '../../protocol/args.ts';
import { ReplyError } from '../../protocol/errors.ts';
import type { Scripting } from '../scripting.ts';
import { NO_SCRIPT } from './run.ts';

const acl = ['scripting'] as const;
const USES_CACHE = { flags: ['noscript', 'stale'], acl } as const;

export function hasFlushMode(args: Args): boolean {
  return args.count === 2 || (args.count === 3 && (args.is(2, 'SYNC') || args.is(2, 'ASYNC')));
}

export function createKillSubcommand(scripting: Scripting, kind: 'script' | 'function'): CommandSpec {
  return {
    name: 'KILL',
    summary: `Stops the running ${kind}, unless it has written.`,
    arity: 2,
    flags: ['noscript', 'allow_busy'],
    acl,
    tips: ['request_policy:all_shards', 'response_policy:one_succeeded'],
    run({ reply }) {
      scripting.kill(kind === 'function');
      reply.ok();
    },
  };
}

export function createScriptCommand(scripting: Scripting): Command {
  const { cache } = scripting;
  return defineCommand({
    name: 'SCRIPT',
    summary: 'Manages the cache of scripts.',
    arity: -2,
    acl,
    subcommands: [
      {
        name: 'LOAD',
        summary: 'Compiles and caches a script, and replies with its SHA-1.',
        syntax: 'script',
        arity: 3,
        ...USES_CACHE,
        tips: BROADCAST_TIPS,
        run: ({ args, reply }) => reply.bulkText(scripting.getScript(args, 2, true).sha),
      },
      {
        name: 'EXISTS',
        summary: 'Replies with whether each script is cached.',
        syntax: 'sha1 [sha1 ...]',
        arity: -3,
        ...USES_CACHE,
        tips: ['request_policy:all_shards', 'response_policy:agg_logical_and'],
        run({ args, reply }) {
          reply.array(args.count - 2);
          for (let i = 2; i < args.count; i++) reply.integer(cache.find(args, i) === undefined ? 0 : 1);
        },
      },
      {
        name: 'SHOW',
        summary: 'Replies with the text of a cached script.',
        syntax: 'sha1',
        arity: 3,
        ...USES_CACHE,
        run({ args, reply }) {
          const script = cache.find(args, 2);
          if (script === undefined) throw NO_SCRIPT;
          reply.bulkText(script.code);
        },
      },
      {
        name: 'FLUSH',
        summary: 'Empties the cache.',
        syntax: '[ASYNC | SYNC]',
        arity: -2,
        ...USES_CACHE,
        tips: BROADCAST_TIPS,
        run({ args, reply }) {
          if (!hasFlushMode(args)) throw new ReplyError('ERR SCRIPT FLUSH only support SYNC|ASYNC option');
          cache.clear();
          reply.ok();
        },
      },
      createKillSubcommand(scripting, 'script'),
      {
        name: 'DEBUG',
        summary: 'Accepts NO. Slotkeep has no debugger for Lua.',
        syntax: 'NO',
        arity: -3,
        flags: ['noscript'],
        acl,
        run({ args, reply }) {
          if (!args.is(2, 'NO')) throw new ReplyError('ERR Slotkeep has no debugger for Lua');
          reply.ok();
        },
      },
    ],
  });
}
