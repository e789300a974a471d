/** The ACL permissions of a client's user, as code outside acl/ queries them. */
import type { Args } from '../protocol/args.ts';
import type { Command } from './command.ts';

/** If a user's selectors deny a command for different reasons, the highest value is reported. */
export const enum DenialReason {
  Database,
  Command,
  Key,
  Channel,
}

export interface Denial {
  readonly reason: DenialReason;
  /** Index of the argument that names the key, channel or database; 0 if there is none. */
  readonly index: number;
}

export interface Permissions {
  readonly name: string;
  /** True if `findDenial` returns undefined for every command. */
  readonly isUnrestricted: boolean;
  findDenial(command: Command, args: Args, dbIndex: number): Denial | undefined;
  /** Returns true if `command` may also read keys that `args` does not name, as SORT patterns do. */
  canReadAllKeys(command: Command, args: Args, dbIndex: number): boolean;
}
