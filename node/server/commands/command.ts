/** COMMAND: command metadata for clients and proxies. */

import { type Command, type CommandSpec, defineCommand } from '../../execution/command.ts';
import type { CommandTable } from '../../execution/command-table.ts';
import { Args } from '../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { Glob } from '../../protocol/glob.ts';
import { findKeysWithFlags, type KeyFlag } from '../../protocol/key-specs.ts';
import { writeTree } from '../../protocol/reply-tree.ts';
import { buildCommandDocs, buildCommandInfo, toStatusSet } from './command-report.ts';

const shared = { flags: ['loading', 'stale'], acl: ['connection'] } as const;
const tips = ['nondeterministic_output_order'];

/** Returns the keys of the command that follows GETKEYS, each with its access flags. */
function findKeys(table: CommandTable, getKeysArgs: Args): { key: string; flags: KeyFlag[] }[] {
  const args = Args.from(getKeysArgs.getTexts(2));
  const command = table.find(args);
  if (command === undefined) throw new ReplyError('ERR Invalid command specified');
  const { specs } = command.keys;
  if (specs.every(({ flags }) => flags.includes('not_key')))
    throw new ReplyError('ERR The command has no key arguments');
  if (!command.acceptsArgCount(args.count))
    throw new ReplyError('ERR Invalid number of arguments specified for command');
  const keys = findKeysWithFlags(command.keys, args, command.spec.keyFlags?.(args));
  if (keys.length === 0 && !command.flags.has('no_mandatory_keys')) {
    throw new ReplyError('ERR Invalid arguments specified for command');
  }
  return keys.map(({ index, flags }) => ({
    key: args.getText(index),
    flags: flags.filter((flag) => flag !== 'variable_flags' && flag !== 'incomplete'),
  }));
}

function parseListFilter(args: Args): (command: Command) => boolean {
  if (args.count === 2) return () => true;
  if (args.count !== 5 || !args.is(2, 'FILTERBY')) throw SYNTAX_ERROR;
  const text = args.getText(4).toLowerCase();
  if (args.is(3, 'MODULE')) return () => false;
  if (args.is(3, 'ACLCAT')) return ({ categories }) => categories.some((category) => category === text);
  if (!args.is(3, 'PATTERN')) throw SYNTAX_ERROR;
  const glob = new Glob(text);
  return ({ name }) => glob.matchesText(name);
}

export function createCommandCommand(table: CommandTable): Command {
  /** Returns the commands that `args` names, or all commands if it names none. */
  const selectCommands = (args: Args) =>
    args.count > 2 ? args.getTexts(2).map((name) => table.findByName(name)) : [...table.groups.keys()];
  const writeInfo: CommandSpec['run'] = ({ args, reply }) => {
    const commands = selectCommands(args);
    reply.array(commands.length);
    for (const command of commands) writeTree(reply, command ? buildCommandInfo(command) : null);
  };
  return defineCommand({
    name: 'COMMAND',
    summary: 'Describes all commands.',
    arity: -1,
    ...shared,
    tips,
    run: writeInfo,
    subcommands: [
      {
        name: 'COUNT',
        summary: 'Counts the commands.',
        arity: 2,
        ...shared,
        run: ({ reply }) => reply.integer(table.groups.size),
      },
      {
        name: 'INFO',
        summary: 'Replies with the arity, flags and key positions of the named commands, or of all.',
        syntax: '[name ...]',
        arity: -2,
        ...shared,
        tips,
        run: writeInfo,
      },
      {
        name: 'DOCS',
        summary: 'Replies with the summary and the arguments of the named commands, or of all.',
        syntax: '[name ...]',
        arity: -2,
        ...shared,
        tips,
        run({ args, reply }) {
          const commands = [...new Set(selectCommands(args))].filter((command) => command !== undefined);
          writeTree(reply, buildCommandDocs(commands, table.groups));
        },
      },
      {
        name: 'LIST',
        summary: 'Lists the names of commands and subcommands.',
        syntax: '[FILTERBY <MODULE name | ACLCAT category | PATTERN pattern>]',
        arity: -2,
        ...shared,
        tips,
        run({ args, reply }) {
          const commands = table.listAll().filter(parseListFilter(args));
          reply.bulkTexts(commands.map(({ name }) => name));
        },
      },
      {
        name: 'GETKEYS',
        summary: 'Extracts the keys from a complete command.',
        syntax: 'command [arg ...]',
        arity: -3,
        ...shared,
        run: ({ args, reply }) => reply.bulkTexts(findKeys(table, args).map(({ key }) => key)),
      },
      {
        name: 'GETKEYSANDFLAGS',
        summary: 'Extracts the keys from a complete command, each with its access flags.',
        syntax: 'command [arg ...]',
        arity: -3,
        ...shared,
        run({ args, reply }) {
          const keys = findKeys(table, args);
          reply.array(keys.length);
          for (const { key, flags } of keys) {
            reply.array(2);
            reply.bulkText(key);
            writeTree(reply, toStatusSet(flags));
          }
        },
      },
    ],
  });
}
