/** ACL: shows and changes the users of a node. */
import type { Call } from '../execution/call.ts';
import { BROADCAST_TIPS, type Command, type CommandFlag, defineCommand } from '../execution/command.ts';
import type { CommandTable } from '../execution/command-table.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import type { Config } from '../execution/settings/config.ts';
import { ConfigError } from '../execution/settings/directive.ts';
import { encodeText } from '../execution/settings/value-types.ts';
import { HEAP_LIMIT_BYTES } from '../memory/budget.ts';
import { generateRandomHex } from '../platform/random.ts';
import { describeSystemError } from '../platform/system-error.ts';
import { Args } from '../protocol/args.ts';
import { createArityError, createSubcommandError, ReplyError } from '../protocol/errors.ts';
import { type ReplyTree, toSetReply, writeTree } from '../protocol/reply-tree.ts';
import { type AccessControl, describeDenial } from './access-control.ts';
import { toBulkReply } from './denial-log.ts';
import { RuleError } from './rule-error.ts';
import type { Selector } from './selector.ts';
import { ACLFILE } from './settings.ts';
import { listSortedUsers, loadUsers, saveAclFile } from './stored-users.ts';
import { DEFAULT_USER, User } from './user.ts';

const USER_FLAGS: CommandFlag[] = ['noscript', 'loading', 'stale'];
const ADMIN_FLAGS: CommandFlag[] = ['admin', ...USER_FLAGS];
/** One byte of rules takes up to 150 bytes of heap, in a run of one-character patterns or of empty selectors. */
const MAX_RULE_BYTES = Math.floor(HEAP_LIMIT_BYTES / 1024);
const MAX_PASSWORD_BITS = 4096;
const INVALID_BIT_COUNT = new ReplyError(
  `ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to ${MAX_PASSWORD_BITS}`,
);

/** Returns true if the subcommand's only optional argument is present. */
function hasOption(args: Args): boolean {
  if (args.count > 3) throw createSubcommandError('ACL', args.getExcerpt(1));
  return args.count === 3;
}

/** A user's size is known only once it is built, so this bounds the memory that building it takes. */
function checkRuleSize(args: Args): void {
  let sizeBytes = 0;
  for (let index = 2; index < args.count; index++) sizeBytes += args.getSize(index) + 1;
  if (sizeBytes > MAX_RULE_BYTES) {
    throw new ReplyError(
      `ERR the username and rules have ${sizeBytes} bytes; one ACL SETUSER takes at most ${MAX_RULE_BYTES}`,
    );
  }
}

function setUser({ args, keyspace, reply }: Call, access: AccessControl): void {
  checkRuleSize(args);
  const name = args.getText(2);
  const previous = access.users.get(name);
  try {
    const user = (previous ?? new User(name, access)).withRules(args.getTexts(3), access);
    keyspace.budgets.aclUsers.checkCapacity(user.sizeBytes - (previous?.sizeBytes ?? 0));
    access.setUser(user);
  } catch (error) {
    throw error instanceof RuleError ? new ReplyError(`ERR ${error.message}`) : error;
  }
  reply.ok();
}

function buildSelectorReport(selector: Selector): Record<string, ReplyTree> {
  return Object.fromEntries(
    Object.entries(selector.getFields()).map(([name, rules]) => [name, toBulkReply(rules.join(' '))]),
  );
}

function getUser({ args, reply }: Call, access: AccessControl): void {
  const user = access.users.get(args.getText(2));
  if (user === undefined) return reply.null();
  const [root, ...selectors] = user.selectors.map(buildSelectorReport);
  writeTree(reply, { flags: toSetReply(user.flags), passwords: [...user.passwordHashes], ...root, selectors });
}

function deleteUsers({ args, reply }: Call, access: AccessControl): void {
  const names = args.getTexts(2);
  if (names.includes(DEFAULT_USER)) throw new ReplyError("ERR The 'default' user cannot be removed");
  reply.integer(access.deleteUsers(names));
}

function listCategory({ args, reply }: Call, commands: CommandTable): void {
  if (!hasOption(args)) return reply.bulkTexts(commands.categories);
  const category = commands.categories.find((name) => args.is(2, name.toUpperCase()));
  if (category === undefined) throw new ReplyError(`ERR Unknown category '${args.getExcerpt(2)}'`);
  reply.bulkTexts(commands.listAll().flatMap(({ name, categories }) => (categories.includes(category) ? name : [])));
}

function dryRun({ args, db, reply }: Call, access: AccessControl, commands: CommandTable): void {
  const user = access.users.get(args.getText(2));
  if (user === undefined) throw new ReplyError(`ERR User '${args.getExcerpt(2)}' not found`);
  const checkedArgs = Args.from(args.getTexts(3));
  const command = commands.find(checkedArgs);
  if (command === undefined) throw new ReplyError(`ERR Command '${args.getExcerpt(3)}' not found`);
  if (!command.acceptsArgCount(checkedArgs.count)) throw createArityError(command.name);
  const denial = user.findDenial(command, checkedArgs, db.index);
  if (denial === undefined) reply.ok();
  else reply.bulkText(describeDenial(user, command, checkedArgs, denial));
}

function generatePassword({ args, keyspace, reply }: Call): void {
  const bits = hasOption(args) ? args.getInt(2) : 256;
  if (bits <= 0 || bits > MAX_PASSWORD_BITS) throw INVALID_BIT_COUNT;
  const digits = generateRandomHex(keyspace.platform.random, Math.ceil(bits / 8));
  reply.bulkText(digits.slice(0, Math.ceil(bits / 4)));
}

function replyWithLog({ args, keyspace, reply }: Call, { log }: AccessControl): void {
  if (hasOption(args) && args.is(2, 'RESET')) {
    log.clear();
    reply.ok();
  } else writeTree(reply, log.buildReport(args.count === 3 ? args.getInt(2) : 10, keyspace.unit.nowMs));
}

function requireAclFile(config: Config): string {
  const path = config.get(ACLFILE).value;
  if (path !== '') return path;
  throw new ReplyError(
    'ERR This instance is not configured to use an ACL file. Start it with aclfile, or keep the users with CONFIG REWRITE.',
  );
}

function loadAclFile({ reply }: Call, context: FeatureContext, access: AccessControl): void {
  requireAclFile(context.config);
  try {
    access.replaceUsers(loadUsers(context, access));
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    throw new ReplyError(`ERR ${encodeText(error.message)} No user has been changed.`);
  }
  reply.ok();
}

function saveUsers({ keyspace, reply }: Call, config: Config, access: AccessControl): void {
  const path = requireAclFile(config);
  try {
    saveAclFile(keyspace.platform.disk, path, access);
  } catch (error) {
    throw new ReplyError(`ERR There was an error trying to save the ACLs: ${encodeText(describeSystemError(error))}`);
  }
  reply.ok();
}

export function createAclCommand(context: FeatureContext, access: AccessControl): Command {
  const { commands, config } = context;
  return defineCommand({
    name: 'ACL',
    summary: 'Shows and changes the users of the node.',
    arity: -2,
    subcommands: [
      {
        name: 'SETUSER',
        summary: 'Applies all of the rules, or none, to a user, creating it if needed.',
        syntax: 'username [rule ...]',
        arity: -3,
        flags: ADMIN_FLAGS,
        tips: BROADCAST_TIPS,
        run: (call) => setUser(call, access),
      },
      {
        name: 'GETUSER',
        summary: 'Replies with the flags, password hashes and permissions of a user.',
        syntax: 'username',
        arity: 3,
        flags: ADMIN_FLAGS,
        run: (call) => getUser(call, access),
      },
      {
        name: 'DELUSER',
        summary: 'Removes users and closes their connections.',
        syntax: 'username [username ...]',
        arity: -3,
        flags: ADMIN_FLAGS,
        tips: BROADCAST_TIPS,
        run: (call) => deleteUsers(call, access),
      },
      {
        name: 'LIST',
        summary: 'Replies with each user as a line of rules.',
        arity: 2,
        flags: ADMIN_FLAGS,
        run: ({ reply }) => reply.bulkTexts(listSortedUsers(access).map((user) => user.describe().join(' '))),
      },
      {
        name: 'USERS',
        summary: 'Lists the names of the users.',
        arity: 2,
        flags: ADMIN_FLAGS,
        run: ({ reply }) => reply.bulkTexts(listSortedUsers(access).map(({ name }) => name)),
      },
      {
        name: 'WHOAMI',
        summary: "Replies with the name of the connection's user.",
        arity: 2,
        flags: USER_FLAGS,
        run: ({ client: { user }, reply }) => (user ? reply.bulkText(user.name) : reply.null()),
      },
      {
        name: 'CAT',
        summary: 'Lists the categories, or the commands in one.',
        syntax: '[category]',
        arity: -2,
        flags: USER_FLAGS,
        run: (call) => listCategory(call, commands),
      },
      {
        name: 'DRYRUN',
        summary: 'Replies whether a user may run a command, without running it.',
        syntax: 'username command [arg ...]',
        arity: -4,
        flags: ADMIN_FLAGS,
        run: (call) => dryRun(call, access, commands),
      },
      {
        name: 'GENPASS',
        summary: 'Generates a random password, of 256 bits by default, in hexadecimal.',
        syntax: '[bits]',
        arity: -2,
        flags: USER_FLAGS,
        run: generatePassword,
      },
      {
        name: 'LOG',
        summary: 'Replies with the latest denials, ten by default, or clears the log.',
        syntax: '[count | RESET]',
        arity: -2,
        flags: ADMIN_FLAGS,
        run: (call) => replyWithLog(call, access),
      },
      {
        name: 'LOAD',
        summary: 'Replaces all users with those of the ACL file, unless the file is invalid.',
        arity: 2,
        flags: ADMIN_FLAGS,
        run: (call) => loadAclFile(call, context, access),
      },
      {
        name: 'SAVE',
        summary: 'Writes the users to the ACL file.',
        arity: 2,
        flags: ADMIN_FLAGS,
        tips: BROADCAST_TIPS,
        run: (call) => saveUsers(call, config, access),
      },
    ],
  });
}
