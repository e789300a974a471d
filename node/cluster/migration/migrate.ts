/**
 * MIGRATE: sends keys to another server by RESTORE, and deletes each once that server has replied.
 *
 * Other clients are served meanwhile. Only commands on the keys in flight wait, until the MIGRATE ends.
 */

import { writePayload } from '../../codec/payload.ts';
import { RdbWriter } from '../../codec/writer.ts';
import {
  AdmissionResult,
  type Guard,
  GuardRank,
  type KeyMigration,
  type SlotRouter,
} from '../../execution/admission.ts';
import type { Call } from '../../execution/call.ts';
import { type Command, defineCommand } from '../../execution/command.ts';
import type { Pauses } from '../../execution/pauses.ts';
import { PostponedClients } from '../../execution/postponed-clients.ts';
import type { Database } from '../../keyspace/database.ts';
import type { Entry } from '../../keyspace/entry.ts';
import { DEL_EVENT } from '../../keyspace/events.ts';
import type { Socket } from '../../platform/network.ts';
import { MAX_PORT } from '../../protocol/addresses.ts';
import { Args } from '../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { findKeyIndexes } from '../../protocol/key-specs.ts';
import { addInt64 } from '../../protocol/numbers.ts';
import type { Reply } from '../../protocol/reply-parser.ts';
import { MAX_TIMER_MS } from '../../protocol/timers.ts';
import type { MigrationContext } from './context.ts';
import { buildSetNameRequest, type Request, TargetConnection } from './target-connection.ts';

const KEY_WITH_KEYS = new ReplyError(
  'ERR When using MIGRATE KEYS option, the key argument must be set to the empty string',
);
const CANNOT_WAIT = new ReplyError(
  'ERR MIGRATE waits for another server, so it cannot run in a transaction or a script',
);
const CANNOT_CONNECT = new ReplyError('IOERR error or timeout connecting to the client');
const NO_REPLY = new ReplyError('IOERR error or timeout reading to target instance');
const DEMOTED = new ReplyError('IOERR This node is no longer a primary, so it has kept the keys');
const DEFAULT_TIMEOUT_MS = 1000;
const IDLE_CONNECTION_TIMEOUT_MS = 10_000;
const MAX_IDLE_CONNECTIONS = 64;
const PAUSE_POLL_MS = 10;

export interface MigrateContext extends Pick<MigrationContext, 'keyspace' | 'commitTracker'> {
  readonly executor: MigrationContext['executor'] & { readonly router: SlotRouter | undefined };
  readonly pauses: Pauses;
  connect(host: string, port: number): Socket;
}

interface Options {
  keepsKeys: boolean;
  replaces: boolean;
  credentials: string[];
  keyIndexes: number[];
}

/** Stops at the first unknown argument. Returns the options and the index of that argument. */
function readOptions(args: Args): [Options, number] {
  const options: Options = { keepsKeys: false, replaces: false, credentials: [], keyIndexes: [3] };
  let index = 6;
  for (; index < args.count; index++) {
    const credentialCount = args.is(index, 'AUTH') ? 1 : args.is(index, 'AUTH2') ? 2 : 0;
    if (args.is(index, 'COPY')) options.keepsKeys = true;
    else if (args.is(index, 'REPLACE')) options.replaces = true;
    else if (credentialCount > 0 && index + credentialCount < args.count) {
      options.credentials = Array.from({ length: credentialCount }, () => args.getText(++index));
    } else if (args.is(index, 'KEYS') && args.getSize(3) === 0) {
      options.keyIndexes = Array.from({ length: args.count - index - 1 }, (_, offset) => index + 1 + offset);
      return [options, args.count];
    } else break;
  }
  return [options, index];
}

/** Returns the AUTH arguments that a MIGRATE sends, or an empty array. */
export function readMigrateCredentials(args: Args): string[] {
  return readOptions(args)[0].credentials;
}

function buildRestoreRequest({ db, keyspace }: Call, key: string, entry: Entry, { replaces }: Options): Request {
  const payload = new RdbWriter(keyspace.rdbSettings);
  writePayload(payload, entry.type.rdb, entry);
  // A TTL of 0 would mean no expiry.
  const ttlMs = entry.expiry === undefined ? 0 : addInt64(entry.expiry, -keyspace.unit.nowMs) || 1;
  const name = db.store.hasSlots ? 'RESTORE-ASKING' : 'RESTORE';
  return [name, key, String(ttlMs), payload.buf.bytes.subarray(0, payload.size), ...(replaces ? ['REPLACE'] : [])];
}

function findErrorReply(replies: readonly Reply[]): ReplyError | undefined {
  const error = replies.find((reply) => reply instanceof ReplyError);
  return error && new ReplyError(`ERR Target instance replied with error: ${error.message}`);
}

export class Migrator implements Guard {
  readonly rank = GuardRank.Migration;
  readonly command = defineCommand({
    name: 'MIGRATE',
    summary: 'Moves or copies keys to another server.',
    syntax:
      'host port key | "" destination-db timeout [COPY] [REPLACE] [AUTH password | AUTH2 username password] [KEYS key [key ...]]',
    arity: -6,
    flags: ['write'],
    acl: ['keyspace', 'dangerous'],
    tips: ['nondeterministic_output'],
    keys: [
      { first: 3, last: 3, flags: ['RW', 'access', 'delete'] },
      { keyword: 'KEYS', from: -2, take: 'rest', flags: ['RW', 'access', 'delete', 'incomplete'] },
    ],
    findKeys: (args) => readOptions(args)[0].keyIndexes,
    run: (call) => this.migrate(call),
  });

  private readonly context: MigrateContext;
  /** Matched in every database, since COPY and MOVE write to other databases. */
  private readonly inFlightKeys = new Set<string>();
  private readonly postponed = new PostponedClients();
  /** Keyed by address and credentials. A reshard sends thousands of batches, which would exhaust the local ports. */
  private readonly idleConnections = new Map<string, TargetConnection>();

  constructor(context: MigrateContext) {
    this.context = context;
  }

  get idleConnectionCount(): number {
    for (const [poolKey, connection] of this.idleConnections)
      if (connection.failure) this.idleConnections.delete(poolKey);
    return this.idleConnections.size;
  }

  check({ args, client }: Call, command: Command): AdmissionResult {
    const touchesAll = command.name === 'swapdb' || command.name === 'flushdb' || command.name === 'flushall';
    const mustWait =
      touchesAll || findKeyIndexes(command.keys, args).some((index) => this.inFlightKeys.has(args.getText(index)));
    return mustWait ? this.postponed.add(client) : AdmissionResult.Run;
  }

  private migrate(call: Call): void {
    const { args, client, db, reply } = call;
    const [options, end] = readOptions(args);
    if (end < args.count) throw args.is(end, 'KEYS') ? KEY_WITH_KEYS : SYNTAX_ERROR;
    const requestedTimeoutMs = args.getInt(5);
    const timeoutMs = Math.min(requestedTimeoutMs > 0 ? requestedTimeoutMs : DEFAULT_TIMEOUT_MS, MAX_TIMER_MS);
    const dbIndex = args.getInt(4);
    const restores = new Map<string, Request>();
    for (const index of options.keyIndexes) {
      const entry = db.find(args, index);
      if (entry) restores.set(args.getText(index), buildRestoreRequest(call, args.getText(index), entry, options));
    }
    if (restores.size === 0) return reply.status('NOKEY');
    if (!call.canSuspend) throw CANNOT_WAIT;

    const address = [args.getText(1), args.getIntInRange(2, 1, MAX_PORT, CANNOT_CONNECT)] as const;
    const poolKey = JSON.stringify([address, options.credentials]);
    const connection =
      this.acquireConnection(poolKey) ??
      new TargetConnection(this.context.keyspace.platform.timers, this.context.connect(...address));
    const migration = this.context.executor.router?.beginMigration(call.slot, db.index);
    const preamble = [
      ...(options.credentials.length > 0 ? [['AUTH', ...options.credentials]] : []),
      ['SELECT', String(dbIndex)],
      ...(migration?.isSlotMigrating ? [buildSetNameRequest(call.slot)] : []),
    ];
    for (const key of restores.keys()) this.inFlightKeys.add(key);
    this.context.executor.addGuard(this);
    connection.setIdleTimeout(timeoutMs);
    const work = this.sendKeys(connection, preamble, restores, options.keepsKeys ? undefined : db, migration).finally(
      () => {
        client.requireLogHead();
        this.releaseConnection(poolKey, connection);
        for (const key of restores.keys()) this.inFlightKeys.delete(key);
        if (this.inFlightKeys.size === 0) this.context.executor.removeGuard(this);
        this.postponed.resumeAll();
      },
    );
    client.waitFor(work, () => reply.ok());
  }

  /** Sends `restores`, then deletes from `db` the keys that the other server has accepted. */
  private async sendKeys(
    connection: TargetConnection,
    preamble: Request[],
    restores: Map<string, Request>,
    db: Database | undefined,
    migration: KeyMigration | undefined,
  ): Promise<void> {
    const { commitTracker, keyspace } = this.context;
    const { head } = keyspace.log;
    const historyId = keyspace.expiryMode === 'remove' ? keyspace.history.current.id : undefined;
    let hasReply = true;
    let sentKeys: string[] = [];
    try {
      // The preamble is confirmed first, or a rejected SELECT would put the keys into the wrong database.
      const requests = migration ? [...preamble, ['CLUSTER', 'MYID']] : preamble;
      const preambleReplies = await Promise.all(requests.map((request) => connection.sendRequest(request))).catch(
        () => {
          throw connection.hasConnected ? NO_REPLY : CANNOT_CONNECT;
        },
      );
      // A standalone server replies to CLUSTER MYID with an error.
      const destinationId = migration && preambleReplies.pop();
      const error = findErrorReply(preambleReplies);
      if (error) throw error;
      // Sending is a read: it must not expose uncommitted data, or data that a new primary has changed.
      await commitTracker.waitForCommit(head);
      while (this.areWritesPaused || !commitTracker.hasLease) await keyspace.platform.timers.sleep(PAUSE_POLL_MS);
      this.checkStillPrimary(historyId);
      if (connection.failure) throw NO_REPLY;
      if (typeof destinationId === 'string') migration?.checkDestination(destinationId);
      hasReply = false;

      const replies = await Promise.all(
        [...restores.values()].map((request) => connection.sendRequest(request).catch(() => null)),
      );
      const restoredKeys = [...restores.keys()].filter((_, index) => replies[index] === 'OK');
      sentKeys = [...restores.keys()].filter((_, index) => !(replies[index] instanceof ReplyError));
      if (db && restoredKeys.length > 0) await this.deleteKeys(db, Args.from(restoredKeys), historyId);
      hasReply = !replies.includes(null);
      if (restoredKeys.length < restores.size) throw findErrorReply(replies) ?? NO_REPLY;
    } finally {
      migration?.finish({ hasReply, sentKeys, isCopy: !db });
    }
  }

  private get areWritesPaused(): boolean {
    return Boolean(this.context.pauses.strictest) || this.context.executor.isDeferring;
  }

  /** A node that was demoted and promoted again has another replication id, and may have other values. */
  private checkStillPrimary(historyId: string | undefined): void {
    const { expiryMode, history } = this.context.keyspace;
    if (historyId !== undefined && (expiryMode !== 'remove' || history.current.id !== historyId)) throw DEMOTED;
  }

  private async deleteKeys(db: Database, keys: Args, historyId: string | undefined): Promise<void> {
    const { keyspace } = this.context;
    while (this.areWritesPaused) await keyspace.platform.timers.sleep(PAUSE_POLL_MS);
    this.checkStillPrimary(historyId);
    keyspace.executor.runUnit(() => {
      for (let index = 0; index < keys.count; index++) {
        const entry = db.peek(keys, index);
        if (entry) db.deleteAndPropagate(entry, DEL_EVENT);
        if (entry) keyspace.changeCount++;
      }
    });
  }

  private acquireConnection(poolKey: string): TargetConnection | undefined {
    const connection = this.idleConnections.get(poolKey);
    this.idleConnections.delete(poolKey);
    return connection?.failure ? undefined : connection;
  }

  private releaseConnection(poolKey: string, connection: TargetConnection): void {
    if (this.idleConnectionCount >= MAX_IDLE_CONNECTIONS || this.idleConnections.has(poolKey))
      return connection.close();
    connection.setIdleTimeout(IDLE_CONNECTION_TIMEOUT_MS);
    this.idleConnections.set(poolKey, connection);
  }
}
