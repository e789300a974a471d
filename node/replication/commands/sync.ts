/** REPLCONF, PSYNC and SYNC: the commands that a replica sends to its primary. */

import type { Call } from '../../execution/call.ts';
import { type Command, type CommandFlag, defineCommand } from '../../execution/command.ts';
import { VERSION } from '../../execution/identity.ts';
import { CLUSTER_ENABLED } from '../../execution/shared-settings.ts';
import { MAX_PORT } from '../../protocol/addresses.ts';
import type { Args } from '../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { splitArgs } from '../../protocol/split-args.ts';
import { formatPrimaryHandshake, parseReplicaId, type ReplicaHandshake } from '../handshake.ts';
import type { Replication } from '../replication.ts';
import type { StandaloneFailover } from '../standalone-failover.ts';

const SYNC_FLAGS: CommandFlag[] = ['admin', 'noscript', 'no_async_loading', 'no_multi'];
const NOT_READY = new ReplyError('LOADING Slotkeep is loading the dataset in memory');

function parseRdbFilter(text: string): ReplicaHandshake['rdbFilter'] {
  const filters = splitArgs(text);
  if (filters === undefined) throw new ReplyError('ERR Missing rdb-filter-only values');
  const unsupported = filters.find((filter) => filter.toLowerCase() !== 'functions');
  if (unsupported !== undefined) throw new ReplyError(`ERR Unsupported rdb-filter-only option: ${unsupported}`);
  return { includesFunctions: filters.length > 0 };
}

function parseOption(handshake: ReplicaHandshake, args: Args, index: number): void {
  const value = args.getExcerpt(index + 1);
  switch (args.getKeyword(index)) {
    case 'LISTENING-PORT':
      handshake.port = args.getIntInRange(index + 1, 0, MAX_PORT);
      return;
    case 'IP-ADDRESS':
      // INFO has no way to escape its separators.
      if (!/^[\w.:%-]{1,255}$/.test(args.getText(index + 1)))
        throw new ReplyError('ERR REPLCONF ip-address must be an IP address or a host name');
      handshake.ip = args.getText(index + 1);
      return;
    case 'CAPA':
      if (/^(eof|psync2)$/i.test(value)) handshake.capabilities.add(value.toLowerCase());
      return;
    case 'VERSION':
      handshake.valkeyVersion = value;
      return;
    case 'RDB-ONLY':
      handshake.isRdbOnly = args.getIntInRange(index + 1, 0, 1) === 1 || handshake.rdbFilter !== undefined;
      return;
    case 'RDB-FILTER-ONLY':
      handshake.rdbFilter = parseRdbFilter(value);
      // The replication stream cannot be applied to a snapshot without keys.
      handshake.isRdbOnly = true;
      return;
    case 'SLOTKEEP-RELEASE':
      if (!/^[\w.+-]{1,64}$/.test(value)) throw SYNTAX_ERROR;
      handshake.release = value;
      return;
    case 'SLOTKEEP':
      handshake.replicaId = parseReplicaId(value);
      if (handshake.replicaId === undefined) throw SYNTAX_ERROR;
      return;
    default:
      throw new ReplyError(`ERR Unrecognized REPLCONF option: ${args.getExcerpt(index)}`);
  }
}

/** Returns false if the client is already a replica. Throws a ReplyError if it may not start a sync now. */
function checkSyncAllowed({ client }: Call, failover: StandaloneFailover): boolean {
  if (client.outputClass === 'replica') return false;
  if (failover.state !== 'no-failover') throw new ReplyError("NOMASTERLINK Can't SYNC while failing over");
  if (client.connection?.pendingOutputBytes !== 0)
    throw new ReplyError('ERR SYNC and PSYNC are invalid with pending output');
  return true;
}

function acceptFailover(replication: Replication, id: string): void {
  if (replication.context.config.get(CLUSTER_ENABLED).value)
    throw new ReplyError('ERR FAILOVER not allowed in cluster mode.');
  if (!replication.isReplica) throw new ReplyError("ERR PSYNC FAILOVER can't be sent to a master.");
  if (id !== replication.position.historyId) throw new ReplyError('ERR PSYNC FAILOVER replid must match my replid.');
  replication.promote();
}

export function createSyncCommands(replication: Replication, failover: StandaloneFailover): Command[] {
  const { downstream } = replication;
  return [
    defineCommand({
      name: 'REPLCONF',
      summary: 'Lets a replica describe itself to its primary, and acknowledge the stream.',
      syntax: '[option value ...]',
      arity: -1,
      flags: ['admin', 'noscript', 'loading', 'stale', 'allow_busy'],
      isQuick: true,
      run({ args, client, reply }) {
        if (args.count % 2 === 0) throw SYNTAX_ERROR;
        if (args.count > 1 && args.is(1, 'ACK')) {
          const syncedOffset = args.count > 3 && args.is(3, 'FACK') ? args.getInt(4) : -1;
          return downstream.acknowledge(client, args.getInt(2), syncedOffset);
        }
        if (args.count > 1 && args.is(1, 'GETACK')) return;
        for (let index = 1; index < args.count; index += 2) parseOption(downstream.getHandshake(client), args, index);
        if (args.count === 1 || !args.is(1, 'SLOTKEEP')) return reply.ok();
        if (!replication.isReady) throw NOT_READY;
        reply.status(
          formatPrimaryHandshake({
            ...replication.position,
            isReplica: replication.isReplica,
            release: VERSION,
            terms: replication.context.keyspace.history.current.terms,
          }),
        );
      },
    }),
    defineCommand({
      name: 'PSYNC',
      summary: 'Turns the connection into a replication link, which resumes at the offset or starts with a snapshot.',
      syntax: 'history-id offset [FAILOVER | PARTIAL]',
      arity: -3,
      flags: SYNC_FLAGS,
      run(call) {
        const { args, client } = call;
        const from = { id: args.getExcerpt(1), offset: args.getInt(2) - 1 };
        if (!checkSyncAllowed(call, failover)) return;
        if (args.count > 3 && args.is(3, 'FAILOVER')) acceptFailover(replication, from.id);
        replication.acceptSync(client, from, args.count > 3 && args.is(3, 'PARTIAL'));
      },
    }),
    defineCommand({
      name: 'SYNC',
      summary: 'Turns the connection into a replication link, which starts with a snapshot.',
      arity: 1,
      flags: SYNC_FLAGS,
      run(call) {
        if (checkSyncAllowed(call, failover)) replication.acceptSync(call.client, undefined, false);
      },
    }),
  ];
}
