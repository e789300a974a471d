/** One set of permissions: commands, keys, channels and databases. A single selector must permit all of a command. */

import { type Denial, DenialReason } from '../execution/access.ts';
import type { Command } from '../execution/command.ts';
import type { CommandTable } from '../execution/command-table.ts';
import { ByteStringMap } from '../memory/strings.ts';
import type { Args } from '../protocol/args.ts';
import { estimateGlobBytes, Glob } from '../protocol/glob.ts';
import { findKeysWithFlags, type KeyFlag } from '../protocol/key-specs.ts';
import { parseInt64 } from '../protocol/numbers.ts';
import { CommandRules } from './command-rules.ts';
import { BAD_SYNTAX, RuleError } from './rule-error.ts';

const enum KeyPermission {
  /** A command that reads only a key's existence or size needs either permission. */
  Either = 0,
  Read = 1,
  Write = 2,
  Both = 3,
  NotAKey = -1,
}

const PERMISSION_PREFIXES = ['', '%R', '%W', ''];
const ALIASES = new Map([
  ['allkeys', '~*'],
  ['allchannels', '&*'],
  ['allcommands', '+@all'],
  ['nocommands', '-@all'],
]);
const MAX_DATABASE_ID = 2 ** 31 - 1;
/** Heap sizes: a Selector with its command table, a Pattern without its Glob, a command rule and a database id. */
const SELECTOR_OVERHEAD_BYTES = 1024;
const PATTERN_OVERHEAD_BYTES = 112;
const COMMAND_RULE_BYTES = 256;
const DATABASE_ID_BYTES = 8;
const COMMAND_DENIED: Denial = { reason: DenialReason.Command, index: 0 };
const DATABASE_DENIED: Denial = { reason: DenialReason.Database, index: 0 };

interface Pattern {
  readonly text: string;
  readonly glob: Glob;
  readonly permission: KeyPermission;
}

/** The node state that parsing a rule needs. */
export interface RuleContext {
  readonly commands: CommandTable;
  /** True if `acl-pubsub-default` is `allchannels`. */
  readonly startsWithAllChannels: boolean;
}

export class Selector {
  /** The estimated heap size, set by `finishRules`. */
  sizeBytes = 0;
  private commands = new CommandRules();
  /** Undefined allows all. Until `finishRules`, the lists may have duplicates. */
  private keys: Pattern[] | undefined = [];
  private channels: Pattern[] | undefined;
  private databases: readonly number[] | undefined = undefined;

  constructor(hasAllChannels: boolean) {
    this.channels = hasAllChannels ? undefined : [];
  }

  get isUnrestricted(): boolean {
    return this.commands.allowsAll && !this.keys && !this.channels && !this.databases;
  }

  get readsAnyKey(): boolean {
    return this.keys?.some(({ glob, permission }) => glob.matchesAll && permission & KeyPermission.Read) ?? true;
  }

  copy(): Selector {
    return Object.assign(new Selector(false), this, {
      commands: this.commands.copy(),
      keys: this.keys?.slice(),
      channels: this.channels?.slice(),
    });
  }

  /** Must follow the last `applyRule`. */
  finishRules(): void {
    this.commands.finishRules();
    this.keys &&= mergeDuplicates(this.keys);
    this.channels &&= mergeDuplicates(this.channels);
    this.sizeBytes = SELECTOR_OVERHEAD_BYTES + (this.databases?.length ?? 0) * DATABASE_ID_BYTES;
    for (const rule of this.commands.describe()) this.sizeBytes += COMMAND_RULE_BYTES + 2 * rule.length;
    for (const { text } of [...(this.keys ?? []), ...(this.channels ?? [])]) {
      this.sizeBytes += PATTERN_OVERHEAD_BYTES + text.length + estimateGlobBytes(text.length);
    }
  }

  applyRule(text: string, context: RuleContext): void {
    const keyword = text.toLowerCase();
    const rule = ALIASES.get(keyword) ?? text;
    if (rule === '~*') this.keys = undefined;
    else if (rule === '&*') this.channels = undefined;
    else if (keyword === 'alldbs') this.databases = undefined;
    else if (keyword === 'resetkeys') this.keys = [];
    else if (keyword === 'resetchannels') this.channels = [];
    else if (keyword === 'resetdbs') this.databases = [];
    else if (keyword.startsWith('db=')) this.databases = parseDatabases(keyword.slice(3));
    else if (/^[~%]/.test(rule)) addPattern(this.keys, 'keys', ...parseKeyRule(rule));
    else if (rule.startsWith('&')) addPattern(this.channels, 'channels', rule.slice(1), KeyPermission.Both);
    else if (/^[+-]/.test(rule)) this.commands.addRule(rule, context.commands);
    else throw new RuleError(BAD_SYNTAX);
  }

  findDenial(command: Command, args: Args, dbIndex: number): Denial | undefined {
    const databaseDenial = this.databases && findDatabaseDenial(this.databases, command, args, dbIndex);
    if (databaseDenial !== undefined) return databaseDenial;
    if (!this.commands.isAllowed(command, args)) return COMMAND_DENIED;
    const keyIndex = this.keys === undefined ? 0 : findDeniedKeyIndex(this.keys, command, args);
    if (keyIndex > 0) return { reason: DenialReason.Key, index: keyIndex };
    const { channelArgs } = command;
    if (channelArgs === undefined) return undefined;
    for (let index = 1; index < (channelArgs === 'first' ? 2 : args.count); index++) {
      if (!this.allowsChannel(args, index, channelArgs === 'patterns')) return { reason: DenialReason.Channel, index };
    }
    return undefined;
  }

  /** A PSUBSCRIBE pattern is allowed only if it equals a channel rule literally. */
  allowsChannel(args: Args, index: number, isPattern: boolean): boolean {
    if (this.channels === undefined) return true;
    if (!isPattern) return matchesAny(this.channels, KeyPermission.Either, args, index);
    return this.channels.some(({ text }) => text.length === args.getSize(index) && text === args.getText(index));
  }

  /** Returns the fields of ACL GETUSER, each as a list of rules. */
  getFields(): Record<'commands' | 'keys' | 'channels' | 'databases', string[]> {
    const { keys, channels, databases } = this;
    return {
      commands: this.commands.describe(),
      keys: keys?.map(({ text, permission }) => `${PERMISSION_PREFIXES[permission]}~${text}`) ?? ['~*'],
      channels: channels?.map(({ text }) => `&${text}`) ?? ['&*'],
      databases: databases === undefined ? ['alldbs'] : databases.length === 0 ? [] : [`db=${databases}`],
    };
  }

  /** Returns rules that recreate this selector, whatever the value of `acl-pubsub-default`. */
  describe(): string[] {
    const { commands, keys, channels, databases } = this.getFields();
    // A new selector has `alldbs`, so that rule is left out.
    const databaseRules = this.databases === undefined ? [] : [databases[0] ?? 'resetdbs'];
    return [...keys, ...(this.channels ? ['resetchannels'] : []), ...channels, ...databaseRules, ...commands];
  }
}

function parseKeyRule(rule: string): [text: string, permission: KeyPermission] {
  const match = /^(?:%([rw]+))?~(.*)$/is.exec(rule);
  if (match === null) throw new RuleError(BAD_SYNTAX);
  const [, letters = 'rw', text] = match;
  return [text, (/r/i.test(letters) ? KeyPermission.Read : 0) | (/w/i.test(letters) ? KeyPermission.Write : 0)];
}

function addPattern(patterns: Pattern[] | undefined, noun: string, text: string, permission: KeyPermission): void {
  if (patterns === undefined) {
    throw new RuleError(
      `Adding a pattern after the * pattern (or the 'all${noun}' flag) is not valid and does not have any effect. ` +
        `Try 'reset${noun}' to start with an empty list of ${noun === 'keys' ? 'patterns' : noun}`,
    );
  }
  // In a file, these characters would terminate the rule or its line.
  if (/[ \t-\r\0]/.test(text)) throw new RuleError(BAD_SYNTAX);
  patterns.push({ text, permission, glob: new Glob(text) });
}

/** A repeated pattern keeps its first position, and has the permissions of all its occurrences. */
function mergeDuplicates(patterns: Pattern[]): Pattern[] {
  const byText = new ByteStringMap<Pattern>();
  for (const pattern of patterns) {
    const earlierPattern = byText.get(pattern.text);
    byText.set(
      pattern.text,
      earlierPattern === undefined
        ? pattern
        : { ...earlierPattern, permission: earlierPattern.permission | pattern.permission },
    );
  }
  return [...byText.values()];
}

function parseDatabases(list: string): number[] {
  const ids = list.split(',').map((text) => {
    if (!/^-?\d+$/.test(text)) throw new RuleError(BAD_SYNTAX);
    const id = Number(text);
    if (id < 0 || id > MAX_DATABASE_ID) throw new RuleError('The provided database ID is out of range');
    return id;
  });
  return [...new Set(ids)].sort((a, b) => a - b);
}

function findDatabaseDenial(
  allowedDatabases: readonly number[],
  command: Command,
  args: Args,
  dbIndex: number,
): Denial | undefined {
  const { databaseArgs } = command.spec;
  if (databaseArgs === 'all') return DATABASE_DENIED;
  if (databaseArgs === undefined)
    return command.usesDatabase && !allowedDatabases.includes(dbIndex) ? DATABASE_DENIED : undefined;
  for (const index of databaseArgs(args)) {
    const id = parseInt64(args.buf, args.getStart(index), args.getSize(index));
    // The command's handler rejects an argument that is not an integer.
    if (id !== undefined && !allowedDatabases.includes(Number(id))) return { reason: DenialReason.Database, index };
  }
  return command.keys.specs.length > 0 && !allowedDatabases.includes(dbIndex) ? DATABASE_DENIED : undefined;
}

function getRequiredPermission(flags: readonly KeyFlag[]): KeyPermission {
  let permission = KeyPermission.Either;
  for (let i = 0; i < flags.length; i++) {
    const flag = flags[i];
    if (flag === 'not_key') return KeyPermission.NotAKey;
    if (flag === 'access') permission |= KeyPermission.Read;
    else if (flag === 'update' || flag === 'insert' || flag === 'delete') permission |= KeyPermission.Write;
  }
  return permission;
}

/**
 * Returns the index of the first key that no pattern allows, or 0. Keys at fixed indexes are checked without
 * allocating.
 */
function findDeniedKeyIndex(patterns: readonly Pattern[], { keys, spec }: Command, args: Args): number {
  const actualFlags = spec.keyFlags?.(args);
  if (keys.movable) {
    const keysWithFlags = findKeysWithFlags(keys, args, actualFlags);
    return (
      keysWithFlags.find(({ index, flags }) => !matchesAny(patterns, getRequiredPermission(flags), args, index))
        ?.index ?? 0
    );
  }
  for (let i = 0; i < keys.specs.length; i++) {
    const range = keys.specs[i];
    if (!('first' in range)) continue;
    const permission = getRequiredPermission(actualFlags ?? range.flags);
    const last = range.last < 0 ? args.count + range.last : Math.min(range.last, args.count - 1);
    for (let index = range.first; index <= last; index += range.step ?? 1) {
      if (!matchesAny(patterns, permission, args, index)) return index;
    }
  }
  return 0;
}

function matchesAny(patterns: readonly Pattern[], permission: KeyPermission, args: Args, index: number): boolean {
  if (permission === KeyPermission.NotAKey) return true;
  for (let i = 0; i < patterns.length; i++) {
    const pattern = patterns[i];
    if (
      (pattern.permission & permission) === permission &&
      pattern.glob.matchesWithinLimit(args.buf, args.getStart(index), args.getSize(index))
    ) {
      return true;
    }
  }
  return false;
}
