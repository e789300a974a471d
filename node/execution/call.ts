/** The context that a handler receives while one command runs. */

import type { Job } from '../keyspace/background.ts';
import type { Database } from '../keyspace/database.ts';
import type { ExecutionUnit } from '../keyspace/execution-unit.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import type { Effects } from '../log/effects.ts';
import type { Args } from '../protocol/args.ts';
import type { RespWriter } from '../protocol/resp-writer.ts';
import type { Client } from './client.ts';
import type { Command } from './command.ts';

export const NO_SLOT = -1;

export class Call {
  readonly client: Client;
  readonly keyspace: Keyspace;
  readonly unit: ExecutionUnit;
  /** The same object as `unit.effects`. */
  readonly effects: Effects;
  reply: RespWriter;
  args: Args;
  /** The slot of the command's keys, in a cluster. */
  slot = NO_SLOT;
  /** False inside a transaction or a script, where a command cannot block or be postponed. */
  canSuspend = true;
  /** Set by a handler that yields: the job that completes the command and writes its reply. The unit stays open. */
  continuation: Job | undefined = undefined;
  /** True if a script made this call. */
  isScripted = false;
  /** Set by a handler that knows that this call was fast, which saves a clock read. */
  wasQuick = false;

  constructor(client: Client, keyspace: Keyspace, args: Args, reply: RespWriter) {
    this.client = client;
    this.keyspace = keyspace;
    this.unit = keyspace.unit;
    this.effects = keyspace.unit.effects;
    this.args = args;
    this.reply = reply;
  }

  get db(): Database {
    return this.client.db;
  }
}

/** Hooks around every command, including those in transactions and scripts. Installed only while needed. */
export interface Observer {
  beforeCommand(call: Call, command: Command): void;
  afterCommand(call: Call, command: Command): void;
}
