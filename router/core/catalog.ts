/** The commands of one server, each with its policy. Policies are resolved once, when the Catalog is created. */
import type { Args } from '../../node/protocol/args.ts';
import { buildKeyLayout, type KeyLayout } from '../../node/protocol/key-specs.ts';
import { CommandPolicy, getPolicyEntry, Routing } from './command-policies.ts';
import type { CommandSummary } from './command-summary.ts';
import { parseStreamRead } from './command-syntax.ts';

/** One command: the server's description of it, overridden by its entry in the policy table. */
export class CommandInfo extends CommandPolicy {
  /** Lower case, as in `get` or `config|set`. */
  readonly name: string;
  /** The argument that selects the command: the last part of `name`, in upper case. */
  readonly keyword: string;
  readonly arity: number;
  readonly keys: KeyLayout;
  readonly isReadOnly: boolean;
  readonly isAdmin: boolean;
  readonly subcommands: readonly CommandInfo[];

  constructor([name, arity, flags, tips, keySpecs, subcommands]: CommandSummary) {
    super();
    const entry = getPolicyEntry(name);
    this.name = name;
    this.keyword = name.slice(name.indexOf('|') + 1).toUpperCase();
    this.arity = arity;
    this.keys = buildKeyLayout(keySpecs, entry.findKeys);
    this.isReadOnly = flags.includes('readonly');
    this.isAdmin = flags.includes('admin');
    this.subcommands = subcommands.map((summary) => new CommandInfo(summary));
    const serverPolicy: Partial<CommandPolicy> = {
      routing: inferRouting(flags, this.keys, findTip(tips, 'request_policy:')),
      responsePolicy: findTip(tips, 'response_policy:'),
      isIdempotent: this.isReadOnly,
    };
    Object.assign(this, serverPolicy, entry);
  }

  /** The name as a user types it, such as `CONFIG SET`. */
  get displayName(): string {
    return this.name.replace('|', ' ').toUpperCase();
  }

  hasValidArity(args: Args): boolean {
    return this.arity < 0 ? args.count >= -this.arity : args.count === this.arity;
  }

  /** Stream reads are flagged as blocking, but block only with the BLOCK option. */
  mayBlock(args: Args): boolean {
    if (this.routing !== Routing.Blocking) return false;
    return !this.isStreamRead || parseStreamRead(args).timeoutIndex !== undefined;
  }
}

function findTip(tips: string[], prefix: string): string | undefined {
  return tips.find((tip) => tip.startsWith(prefix))?.slice(prefix.length);
}

function inferRouting(flags: string[], keys: KeyLayout, requestPolicy: string | undefined): Routing {
  if (flags.includes('blocking')) return Routing.Blocking;
  if (requestPolicy === 'all_shards') return Routing.AllShards;
  if (requestPolicy === 'all_nodes') return Routing.AllNodes;
  if (requestPolicy === 'special' && keys.specs.length === 0) return Routing.Unroutable;
  const isOnlyKeys = !keys.movable && keys.first === 1 && keys.last === -1;
  return requestPolicy === 'multi_shard' && isOnlyKeys ? Routing.Split : Routing.SingleNode;
}

/** Represents a command that the server did not list. It is sent to any node, which replies with the error. */
export const UNKNOWN_COMMAND = new CommandInfo(['', -1, [], [], [], []]);

export class Catalog {
  readonly commands: readonly CommandInfo[];
  private readonly byKeyword: Map<string, CommandInfo>;
  /** The last command found for each hash of a name, so that a lookup allocates no string. */
  private readonly lookupCache: CommandInfo[] = new Array(1024).fill(UNKNOWN_COMMAND);

  constructor(summaries: readonly CommandSummary[]) {
    this.commands = summaries.map((summary) => new CommandInfo(summary));
    this.byKeyword = new Map(this.commands.map((command) => [command.keyword, command]));
  }

  find(args: Args): CommandInfo {
    const { bytes } = args.buf;
    const start = args.getStart(0);
    let hash = 0;
    for (let offset = start + Math.min(args.getSize(0), 24) - 1; offset >= start; offset--)
      hash = (hash * 31 + (bytes[offset] & 31)) & 1023;
    let command = this.lookupCache[hash];
    if (!args.is(0, command.keyword))
      command = this.lookupCache[hash] = this.byKeyword.get(args.getKeyword(0)) ?? UNKNOWN_COMMAND;
    return command.subcommands.length === 0 || args.count < 2 ? command : findSubcommand(command, args);
  }
}

function findSubcommand(command: CommandInfo, args: Args): CommandInfo {
  return command.subcommands.find(({ keyword }) => args.is(1, keyword)) ?? command;
}
