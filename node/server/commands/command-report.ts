/** A command's declaration in the reply formats of COMMAND INFO and COMMAND DOCS. */

import type { Command, CommandFlag } from '../../execution/command.ts';
import type { CommandGroup } from '../../execution/command-table.ts';
import type { KeySpec } from '../../protocol/key-specs.ts';
import { type ReplyTree, toSetReply, toStatusReply } from '../../protocol/reply-tree.ts';
import { buildArgumentDocs } from './argument-docs.ts';

/** In Valkey's order. Valkey does not show `may_replicate`. */
const SHOWN_FLAGS: (CommandFlag | 'movablekeys')[] = [
  'write',
  'readonly',
  'denyoom',
  'admin',
  'pubsub',
  'noscript',
  'blocking',
  'loading',
  'stale',
  'skip_monitor',
  'skip_commandlog',
  'asking',
  'fast',
  'no_auth',
  'no_mandatory_keys',
  'no_async_loading',
  'no_multi',
  'movablekeys',
  'allow_busy',
];

export function toStatusSet(tokens: readonly string[]): ReplyTree {
  return toSetReply(tokens.map(toStatusReply));
}

export function buildCommandInfo({ name, arity, flags, keys, categories, spec, subcommands }: Command): ReplyTree {
  return [
    name,
    arity,
    toStatusSet(SHOWN_FLAGS.filter((flag) => (flag === 'movablekeys' ? keys.movable : flags.has(flag)))),
    keys.first,
    keys.last,
    keys.step,
    toStatusSet(categories.map((category) => `@${category}`)),
    toSetReply(spec.tips ?? []),
    toSetReply(keys.specs.map(buildKeySpecInfo)),
    subcommands ? [...subcommands.values()].map(buildCommandInfo) : toSetReply([]),
  ];
}

function buildKeySpecInfo(spec: KeySpec): ReplyTree {
  const flags = toStatusSet(spec.flags);
  if ('unknown' in spec) {
    const unknown = { type: 'unknown', spec: {} };
    return { flags, begin_search: unknown, find_keys: unknown };
  }
  const keystep = spec.step ?? 1;
  const fromIndex = (index: number) => ({ type: 'index', spec: { index } });
  const toRange = (lastkey: number, limit = 0) => ({ type: 'range', spec: { lastkey, keystep, limit } });
  if ('first' in spec) {
    const last = spec.last < 0 ? spec.last : spec.last - spec.first;
    return { flags, begin_search: fromIndex(spec.first), find_keys: toRange(last) };
  }
  if ('countIndex' in spec) {
    const counted = { type: 'keynum', spec: { keynumidx: 0, firstkey: 1, keystep } };
    return { flags, begin_search: fromIndex(spec.countIndex), find_keys: counted };
  }
  return {
    flags,
    begin_search: { type: 'keyword', spec: { keyword: spec.keyword, startfrom: spec.from } },
    find_keys: toRange(spec.take === 'one' ? 0 : -1, spec.take === 'half' ? 2 : 0),
  };
}

export function buildCommandDocs(commands: readonly Command[], groups: ReadonlyMap<Command, CommandGroup>): ReplyTree {
  return Object.fromEntries(
    commands.map((command) => [
      command.name,
      {
        summary: command.spec.summary,
        group: groups.get(command.parent ?? command),
        arguments: command.spec.syntax === undefined ? undefined : buildArgumentDocs(command.spec.syntax),
        subcommands: command.subcommands && buildCommandDocs([...command.subcommands.values()], groups),
      },
    ]),
  );
}
