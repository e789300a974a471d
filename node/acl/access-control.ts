/** The ACL users of a node, and the guard that checks each command against the permissions of its client's user. */

import assert from 'node:assert';
import { type Denial, DenialReason, type Permissions } from '../execution/access.ts';
import { AdmissionResult, type Guard, GuardRank } from '../execution/admission.ts';
import type { Call } from '../execution/call.ts';
import type { Client } from '../execution/client.ts';
import type { Command } from '../execution/command.ts';
import type { CommandTable } from '../execution/command-table.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import { ByteStringMap, copyString } from '../memory/strings.ts';
import { Args } from '../protocol/args.ts';
import { ReplyError } from '../protocol/errors.ts';
import type { PubSub } from '../pubsub/pubsub.ts';
import { getTransaction } from '../transactions/transaction.ts';
import { DenialLog, type LoggedDenial } from './denial-log.ts';
import type { RuleContext } from './selector.ts';
import { ACL_PUBSUB_DEFAULT } from './settings.ts';
import { DEFAULT_USER, User } from './user.ts';

const NOT_AUTHENTICATED = new ReplyError('NOAUTH Authentication required.');
const WRONG_PASSWORD = new ReplyError('WRONGPASS invalid username-password pair or user is disabled.');
/** Indexed by the reason of a denial. */
const REASONS = ['database', 'command', 'key', 'channel'] as const;
/** Bounds the size of a log entry, whatever a client sends. */
const MAX_LOGGED_BYTES = 1024;

export type Users = Pick<ByteStringMap<User>, 'get' | 'has' | 'values'>;

export interface AclDependencies {
  readonly pubsub: PubSub;
  /** Returns the line of `client` in CLIENT LIST, or an empty string if it has no connection. */
  describeClient(client: Client): string;
}

export class AccessControl implements Guard, RuleContext {
  readonly rank = GuardRank.Access;
  readonly log: DenialLog;
  private readonly usersByName = new ByteStringMap<User>();
  /** By name. Always contains the default user. */
  readonly users: Users = this.usersByName;
  private restrictedUserCount = 0;
  private readonly context: FeatureContext;
  private readonly dependencies: AclDependencies;

  constructor(context: FeatureContext, dependencies: AclDependencies) {
    this.context = context;
    this.log = new DenialLog(context.keyspace.budgets);
    this.dependencies = dependencies;
    this.addUser(this.createUnrestrictedDefaultUser());
  }

  /** Rules refer to commands by their original names, ignoring `rename-command`. */
  get commands(): CommandTable {
    return this.context.commands.original;
  }

  get startsWithAllChannels(): boolean {
    return this.context.config.get(ACL_PUBSUB_DEFAULT).value === 'allchannels';
  }

  get defaultUser(): User {
    return this.users.get(DEFAULT_USER) as User;
  }

  /** The user of a new connection: the default user if it needs no password, otherwise undefined. */
  get initialUser(): User | undefined {
    const { defaultUser } = this;
    return defaultUser.isEnabled && defaultUser.isPasswordless ? defaultUser : undefined;
  }

  /** Returns the default user of an unconfigured node: no password and all permissions. */
  createUnrestrictedDefaultUser(): User {
    return new User(DEFAULT_USER, this).withRules(['on', 'nopass', '~*', '&*', '+@all'], this);
  }

  /** `name` and `password` are byte strings. Throws WRONGPASS on failure. */
  authenticate(call: Call, name: string, password: string): void {
    const user = this.users.get(name);
    // An unknown `name` costs the same work, so timing does not reveal which users exist.
    if ((user ?? this.defaultUser).acceptsPassword(password) && user !== undefined) return call.client.setUser(user);
    this.recordDenial(call, 'auth', call.args.getExcerpt(0).toUpperCase(), name);
    throw WRONG_PASSWORD;
  }

  /** Adds a user, or replaces the one of the same name. */
  setUser(user: User): void {
    const previous = this.users.get(user.name);
    if (previous !== undefined) this.updateUserTotals(previous, -1);
    this.addUser(user);
    if (previous !== undefined) this.updateClients();
    this.updateGuard();
  }

  /** Returns the number of users that were deleted. */
  deleteUsers(names: readonly string[]): number {
    const count = names.filter((name) => this.removeUser(name)).length;
    if (count > 0) this.updateClients();
    this.updateGuard();
    return count;
  }

  /** Replaces all users. `users` includes the default user. */
  replaceUsers(users: Users): void {
    for (const name of this.usersByName.keys()) this.removeUser(name);
    for (const user of users.values()) this.addUser(user);
    this.updateClients();
    this.updateGuard();
  }

  check(call: Call, command: Command): AdmissionResult {
    const { client } = call;
    const { user } = client;
    if (user === undefined) {
      if (!command.flags.has('no_auth')) throw NOT_AUTHENTICATED;
    } else if (!user.isUnrestricted) {
      const denial = user.findDenial(command, call.args, getTransaction(client)?.dbIndex ?? client.db.index);
      if (denial !== undefined) throw this.deny(call, user, command, denial);
    }
    return AdmissionResult.Run;
  }

  recordDenial(
    { client, isScripted, keyspace, canSuspend }: Call,
    reason: LoggedDenial['reason'],
    object: string,
    username: string,
  ): void {
    const denial: LoggedDenial = {
      reason,
      context: isScripted ? 'lua' : getTransaction(client) || !canSuspend ? 'multi' : 'toplevel',
      object,
      username: copyString(username.slice(0, MAX_LOGGED_BYTES)),
      clientInfo: this.dependencies.describeClient(client).trimEnd(),
    };
    this.log.add(denial, keyspace.unit.nowMs);
  }

  private addUser(user: User): void {
    this.usersByName.set(user.name, user);
    this.updateUserTotals(user, 1);
  }

  private updateUserTotals(user: User, sign: 1 | -1): void {
    this.context.keyspace.budgets.aclUsers.addBytes(sign * user.sizeBytes);
    if (!user.isUnrestricted) this.restrictedUserCount += sign;
    assert(this.restrictedUserCount >= 0, 'a restricted user was removed twice');
  }

  /** Returns true if the user existed. */
  private removeUser(name: string): boolean {
    const user = this.usersByName.get(name);
    if (user !== undefined) this.updateUserTotals(user, -1);
    return this.usersByName.delete(name);
  }

  /**
   * Gives each client the current version of its user. Closes clients whose user was deleted, or may no longer access a
   * subscribed channel.
   */
  private updateClients(): void {
    const { initialUser } = this;
    for (const client of this.context.clients) {
      const user = client.user === undefined ? initialUser : this.users.get(client.user.name);
      if (user === client.user) continue;
      client.setUser(user);
      if (user !== undefined && this.mayKeepSubscriptions(client, user)) continue;
      if (client.isRunning) client.connection?.end();
      else client.connection?.destroy();
    }
  }

  private updateGuard(): void {
    assert(this.users.has(DEFAULT_USER), 'the default user was removed');
    const { executor } = this.context;
    if (this.initialUser !== undefined && this.restrictedUserCount === 0) executor.removeGuard(this);
    else executor.addGuard(this);
  }

  private deny(call: Call, user: Permissions, command: Command, denial: Denial): ReplyError {
    const reason = REASONS[denial.reason];
    this.recordDenial(call, reason, getDeniedObject(denial, command, call.args), user.name);
    // The reply omits the key or channel, so that a client cannot use it to probe its permissions.
    const text =
      denial.reason === DenialReason.Command
        ? describeDenial(user, command, call.args, denial)
        : `No permissions to access ${denial.reason === DenialReason.Database ? '' : 'a '}${reason}`;
    return new ReplyError(call.isScripted ? `ERR ACL failure in script: ${text}` : `NOPERM ${text}`);
  }

  private mayKeepSubscriptions(client: Client, { selectors }: User): boolean {
    const { channels, patterns, shardChannels } = this.dependencies.pubsub;
    return [channels, patterns, shardChannels].every((subscriptions) =>
      subscriptions
        .getClientTopics(client)
        .every(({ name }) =>
          selectors.some((selector) => selector.allowsChannel(Args.of(name), 0, subscriptions === patterns)),
        ),
    );
  }
}

function getDeniedObject({ reason, index }: Denial, command: Command, args: Args): string {
  return reason === DenialReason.Command
    ? command.name
    : args.buf.getText(args.getStart(index), Math.min(args.getSize(index), MAX_LOGGED_BYTES));
}

export function describeDenial(user: Permissions, command: Command, args: Args, denial: Denial): string {
  const object = getDeniedObject(denial, command, args);
  const prefix = `User ${user.name} has no permissions to`;
  if (denial.reason === DenialReason.Command) return `${prefix} run the '${object}' command`;
  if (denial.reason === DenialReason.Database) return `${prefix} access database ${object}`;
  return `${prefix} access the '${object}' ${REASONS[denial.reason]}`;
}
