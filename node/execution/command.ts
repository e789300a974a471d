/** A command, declared once. Dispatch, COMMAND, ACL, slot checks and the docs all read this declaration. */
import assert from 'node:assert';
import type { Args } from '../protocol/args.ts';
import { buildKeyLayout, type KeyFlag, type KeyLayout, type KeySpec } from '../protocol/key-specs.ts';
import type { RespWriter } from '../protocol/resp-writer.ts';
import type { Call } from './call.ts';
import type { Histogram } from './histogram.ts';

/** Valkey's flags, under the names that COMMAND reports. */
export type CommandFlag =
  | 'write'
  | 'readonly'
  | 'denyoom'
  | 'admin'
  | 'pubsub'
  | 'noscript'
  | 'blocking'
  | 'loading'
  | 'stale'
  | 'skip_monitor'
  | 'skip_commandlog'
  | 'asking'
  | 'fast'
  | 'no_auth'
  | 'may_replicate'
  | 'no_mandatory_keys'
  | 'no_async_loading'
  | 'no_multi'
  | 'allow_busy';

/** In the order that Valkey lists them. */
export const VALKEY_ACL_CATEGORIES = [
  'keyspace',
  'read',
  'write',
  'set',
  'sortedset',
  'list',
  'hash',
  'string',
  'bitmap',
  'hyperloglog',
  'geo',
  'stream',
  'pubsub',
  'admin',
  'fast',
  'slow',
  'blocking',
  'dangerous',
  'connection',
  'transaction',
  'scripting',
] as const;

/** One of Valkey's categories, or the `aclCategory` of a data type. */
export type AclCategory = (typeof VALKEY_ACL_CATEGORIES)[number] | (string & {});

export interface CommandSpec {
  /** In upper case. For a subcommand, without the parent's name. */
  name: string;
  /** One sentence. */
  summary: string;
  /** The arguments after the name, as in `key value [NX | XX]`. */
  syntax?: string;
  /** The number of arguments, including the command and subcommand names. A negative value is a minimum. */
  arity: number;
  flags?: readonly CommandFlag[];
  /** Marks a command without Valkey's `fast` flag as quick: see `Command.isQuick`. */
  isQuick?: boolean;
  /** The categories that the flags do not imply. For a command without `run`, those of its HELP subcommand. */
  acl?: readonly AclCategory[];
  keys?: readonly KeySpec[];
  /** Returns the exact indexes of the key arguments, for the few commands that `keys` can only approximate. */
  findKeys?(args: Args): number[];
  /** For a key with `variable_flags`: returns the flags that apply to `args`. */
  keyFlags?(args: Args): readonly KeyFlag[];
  /** For ACL: whether the first argument is a channel, all are channels, or all are channel patterns. */
  channelArgs?: 'first' | 'all' | 'patterns';
  /** For ACL: the indexes of the arguments that name databases, or 'all' if the command affects every database. */
  databaseArgs?: 'all' | ((args: Args) => number[]);
  /**
   * Index of the argument that names a member of the key in argument 1, for prefetching. Negative counts from the end.
   */
  memberArgIndex?: number;
  /**
   * For a script: returns a command whose flags describe this call. Guards after ACL check that command instead, or
   * this one if the result is undefined.
   */
  getEffectiveCommand?(args: Args): Command | undefined;
  /** Hints for cluster clients, such as `request_policy:all_shards`. */
  tips?: readonly string[];
  /** A HELP subcommand is generated from their summaries. */
  subcommands?: readonly CommandSpec[];
  /** Writes one reply, or throws a ReplyError before changing anything. Optional only with subcommands. */
  run?(call: Call, command: Command): void;
}

export class CommandStats {
  calls = 0;
  /** Estimates: see CallTimer. */
  micros = 0;
  histogram: Histogram | undefined = undefined;
  /** True if the last timed call was slow, or none was timed yet. The next call is then timed too. */
  wasSlow = true;
  rejectedCalls = 0;
  failedCalls = 0;
}

const idsByName = new Map<string, number>();

export class Command {
  /** A small dense integer, usable as an array index. Commands with the same name share it. */
  readonly id: number;
  readonly spec: CommandSpec;
  /** Lower case, as in `get` or `client|kill`. */
  readonly name: string;
  readonly parent: Command | undefined;
  readonly arity: number;
  readonly flags: ReadonlySet<CommandFlag>;
  readonly categories: readonly AclCategory[];
  readonly keys: KeyLayout;
  /** By upper-case name. */
  readonly subcommands: Map<string, Command> | undefined;
  readonly run: (call: Call, command: Command) => void;
  /** Flags that the hot path reads. */
  readonly isWrite: boolean;
  readonly isDenyOom: boolean;
  readonly isNoMulti: boolean;
  /** True if the command reads data without naming keys, as SCAN does. */
  readonly readsAllKeys: boolean;
  /** True if only a large request or reply can make the command slow, so no clock read follows it: see CallTimer. */
  readonly isQuick: boolean;
  /** 0 if no argument names a member. */
  readonly memberArgIndex: number;
  readonly channelArgs: CommandSpec['channelArgs'];
  readonly getEffectiveCommand: CommandSpec['getEffectiveCommand'];
  readonly isNoScript: boolean;
  /** True if ACL requires access to the selected database. */
  readonly usesDatabase: boolean;
  stats = new CommandStats();

  constructor(spec: CommandSpec, parent?: Command) {
    this.spec = spec;
    this.name = `${parent ? `${parent.name}|` : ''}${spec.name.toLowerCase()}`;
    this.id = idsByName.getOrInsert(this.name, idsByName.size);
    this.parent = parent;
    this.arity = spec.arity;
    this.flags = new Set(spec.flags);
    this.categories = getAclCategories(spec, this.flags);
    this.keys = buildKeyLayout(spec.keys ?? [], spec.findKeys);
    this.isWrite = this.flags.has('write');
    this.isDenyOom = this.flags.has('denyoom');
    this.isNoMulti = this.flags.has('no_multi');
    this.readsAllKeys = this.flags.has('readonly') && spec.keys === undefined;
    this.isQuick = this.flags.has('fast') || spec.isQuick === true;
    this.memberArgIndex = spec.memberArgIndex ?? 0;
    this.channelArgs = spec.channelArgs;
    this.getEffectiveCommand = spec.getEffectiveCommand;
    this.isNoScript = this.flags.has('noscript');
    this.usesDatabase =
      this.keys.specs.some(({ flags }) => !flags.includes('not_key')) ||
      this.categories.some((category) => category === 'keyspace' || category === 'read' || category === 'write');
    this.run = spec.run ?? throwMissingHandler;
    this.subcommands = spec.subcommands && new Map();
    if (spec.subcommands) this.addSubcommands([...spec.subcommands, createHelpSpec(this)]);
  }

  addSubcommands(specs: readonly CommandSpec[]): void {
    for (const spec of specs) {
      assert(this.subcommands?.has(spec.name) === false, `${this.name} has no subcommands or already has ${spec.name}`);
      this.subcommands.set(spec.name, new Command(spec, this));
    }
  }

  acceptsArgCount(argCount: number): boolean {
    return matchesArity(this.arity, argCount);
  }
}

export function matchesArity(arity: number, argCount: number): boolean {
  return arity < 0 ? argCount >= -arity : argCount === arity;
}

/** Declares a command. `CommandTable.add` gives each node its own instance, which holds that node's statistics. */
export function defineCommand(spec: CommandSpec): Command {
  return new Command(spec);
}

function throwMissingHandler(): never {
  throw new Error('A command without a handler must have an arity that requires a subcommand');
}

function getAclCategories(spec: CommandSpec, flags: ReadonlySet<CommandFlag>): AclCategory[] {
  const categories = new Set(spec.run && spec.acl);
  for (const flag of ['write', 'admin', 'pubsub', 'blocking'] as const) if (flags.has(flag)) categories.add(flag);
  if (flags.has('readonly') && !categories.has('scripting')) categories.add('read');
  if (flags.has('admin')) categories.add('dangerous');
  categories.add(flags.has('fast') ? 'fast' : 'slow');
  return [...new Set([...VALKEY_ACL_CATEGORIES.filter((category) => categories.has(category)), ...categories])];
}

function createHelpSpec(parent: Command): CommandSpec {
  return {
    name: 'HELP',
    summary: 'Lists the subcommands.',
    arity: 2,
    flags: ['loading', 'stale'],
    acl: parent.spec.acl,
    run({ reply }) {
      const specs = [...(parent.subcommands?.values() ?? [])].map(({ spec }) => spec);
      replyHelp(reply, parent.spec.name, specs);
    },
  };
}

export function replyHelp(reply: RespWriter, name: string, subcommands: readonly CommandSpec[]): void {
  const lines = subcommands.flatMap((subcommand) => [
    `${subcommand.name} ${subcommand.syntax ?? ''}`.trim(),
    `    ${subcommand.summary}`,
  ]);
  reply.array(lines.length + 1);
  reply.status(`${name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:`);
  for (const line of lines) reply.status(line);
}

/** The `tips` of a command that a cluster client sends to every node, and that succeeds if all of them do. */
export const BROADCAST_TIPS = ['request_policy:all_nodes', 'response_policy:all_succeeded'];
