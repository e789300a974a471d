/** The commands of a node, indexed by the bytes of their names. */
import assert from 'node:assert';
import { Args } from '../protocol/args.ts';
import { Buf } from '../protocol/bytes.ts';
import { createArityError, ReplyError } from '../protocol/errors.ts';
import { Command, type CommandSpec, VALKEY_ACL_CATEGORIES } from './command.ts';

/** A command group, as in COMMAND DOCS and the command reference. */
export type CommandGroup = string;

const BUCKET_COUNT = 2048;
const MAX_NAME_BYTES = 64;
const MAX_QUOTED_BYTES = 128;

class CachedLookup {
  head = 0;
  tail = 0;
  size = 0;
  command: Command | undefined = undefined;
}

export class CommandTable {
  /** In the order of registration. */
  readonly groups = new Map<Command, CommandGroup>();
  /** The table before any `rename`. The log and ACL rules use the original names. */
  original: CommandTable = this;
  /** An open-addressing hash table. Names are compared in upper case. */
  private readonly buckets = Array.from<Command | undefined>({ length: BUCKET_COUNT });
  private readonly names = Array.from({ length: BUCKET_COUNT }, () => '');
  private readonly lookupCache = Array.from({ length: 512 }, () => new CachedLookup());

  /** The ACL categories, in the order of ACL CAT. */
  readonly categories: string[] = [...VALKEY_ACL_CATEGORIES];
  private replayOnlyTable: CommandTable | undefined = undefined;

  /**
   * Commands of Redis and Valkey that a node applies from a primary or an AOF, and does not offer to clients. One that
   * has the name of a client command accepts more forms than that command does.
   */
  get replayOnly(): CommandTable {
    return (this.replayOnlyTable ??= new CommandTable());
  }

  addCategory(category: string): void {
    if (!this.categories.includes(category)) this.categories.push(category);
  }

  /** Adds a new instance of each command, so that nodes in one process share no statistics. */
  add(group: CommandGroup, commands: readonly Command[]): void {
    for (const { spec } of commands) this.addInstance(group, new Command(spec));
  }

  /** Renames `command` to the upper-case `name`, or disables it if `name` is empty. Must follow every `add`. */
  rename(command: Command, name: string): void {
    if (this.original === this) {
      this.original = new CommandTable();
      for (const [registeredCommand, group] of this.groups) this.original.addInstance(group, registeredCommand);
    }
    const otherEntries = this.buckets.flatMap((other, index) =>
      other && other !== command ? { command: other, name: this.names[index] } : [],
    );
    this.buckets.fill(undefined);
    for (const entry of otherEntries) this.insert(entry.command, entry.name);
    if (name === '') this.groups.delete(command);
    else this.insert(command, name);
  }

  /** Adds subcommands to a command that another feature has registered, such as CLIENT. */
  addSubcommands(parentName: string, specs: readonly CommandSpec[]): void {
    const parent = this.findByName(parentName);
    assert(parent !== undefined, `${parentName} is not declared yet`);
    parent.addSubcommands(specs);
  }

  /** Finds a command by a case-insensitive name such as `get` or `client|kill`. */
  findByName(name: string): Command | undefined {
    const nameParts = name.split('|', 3);
    const command = this.find(Args.from(nameParts));
    return nameParts.length === (command?.parent === undefined ? 1 : 2) ? command : undefined;
  }

  /** Returns every command and subcommand. */
  listAll(): Command[] {
    return [...this.groups.keys()].flatMap((command) => [command, ...(command.subcommands?.values() ?? [])]);
  }

  /** Returns the command or subcommand that `args` names. */
  find(args: Args): Command | undefined {
    const command = this.findTopLevel(args);
    return command?.subcommands === undefined || args.count < 2 ? command : command.subcommands.get(args.getKeyword(1));
  }

  /** Returns the error for an unknown command (`command` is undefined) or for a wrong argument count. */
  createLookupError(args: Args, command: Command | undefined): ReplyError {
    if (command !== undefined) return createArityError(command.name);
    const parent = this.findTopLevel(args);
    if (parent !== undefined) {
      return new ReplyError(`ERR unknown subcommand '${args.getExcerpt(1)}'. Try ${parent.spec.name} HELP.`);
    }
    let quotedArgs = '';
    for (let i = 1; i < args.count && quotedArgs.length < MAX_QUOTED_BYTES; i++) {
      quotedArgs += `'${args.getExcerpt(i).slice(0, MAX_QUOTED_BYTES - quotedArgs.length)}' `;
    }
    return new ReplyError(`ERR unknown command '${args.getExcerpt(0)}', with args beginning with: ${quotedArgs}`);
  }

  private addInstance(group: CommandGroup, command: Command): void {
    this.insert(command, command.spec.name);
    this.groups.set(command, group);
  }

  private insert(command: Command, name: string): void {
    let index = getBucketIndex(Buf.of(name), 0, name.length);
    for (; this.buckets[index] !== undefined; index = (index + 1) % BUCKET_COUNT) {
      assert(this.names[index] !== name, `${name} is declared twice`);
    }
    this.buckets[index] = command;
    this.names[index] = name;
    for (const cached of this.lookupCache) cached.size = 0;
  }

  /** Finds the command in argument 0. A name of 3 to 8 bytes fits two 32-bit words, which are the cache key. */
  findTopLevel(args: Args): Command | undefined {
    const size = args.getSize(0);
    if (size < 3 || size > 8) return this.search(args);
    const { view } = args.buf;
    const start = args.getStart(0);
    const head = size === 3 ? view.getUint16(start, true) : view.getInt32(start, true);
    const tail = size === 3 ? view.getUint8(start + 2) : view.getInt32(start + size - 4, true);
    const cached = this.lookupCache[Math.imul(head ^ (tail << 5), 0x9e3779b1) >>> 23];
    if (cached.head !== head || cached.tail !== tail || cached.size !== size) {
      cached.head = head;
      cached.tail = tail;
      cached.size = size;
      cached.command = this.search(args);
    }
    return cached.command;
  }

  private search(args: Args): Command | undefined {
    if (args.getSize(0) > MAX_NAME_BYTES) return undefined;
    let index = getBucketIndex(args.buf, args.getStart(0), args.getSize(0));
    while (this.buckets[index] !== undefined && !args.is(0, this.names[index]))
      index = (index + 1) & (BUCKET_COUNT - 1);
    return this.buckets[index];
  }
}

function getBucketIndex(buf: Buf, start: number, size: number): number {
  const { bytes } = buf;
  let hash = 0;
  for (let offset = start; offset < start + size; offset++) hash = (Math.imul(hash, 37) + (bytes[offset] & 31)) | 0;
  return hash & 2047;
}
