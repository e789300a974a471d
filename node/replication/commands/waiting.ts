/** WAIT and WAITAOF. Both wait for the current head of the log, which includes the client's own writes. */

import { parseTimeoutMilliseconds } from '../../execution/blocking-timeout.ts';
import { type Command, defineCommand } from '../../execution/command.ts';
import { APPENDONLY } from '../../persistence/settings.ts';
import { ReplyError } from '../../protocol/errors.ts';
import type { ReplicaLink } from '../replica-link.ts';
import type { Replication } from '../replication.ts';

const MAX_REPLICA_COUNT = 2 ** 31 - 1;
const WAIT_ON_REPLICA = new ReplyError(
  'ERR WAIT cannot be used with replica instances. Please also note that if a replica is configured to be writable ' +
    '(which is not the default) writes to replicas are just local and are not propagated.',
);
const WAITAOF_ON_REPLICA = new ReplyError(
  'ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are just local and are not propagated.',
);
const NO_AOF = new ReplyError('ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.');

const WAIT_COMMAND_TRAITS = {
  flags: ['blocking'],
  acl: ['connection'],
  tips: ['request_policy:all_shards', 'response_policy:agg_min'],
} as const;

export function createWaitCommands(replication: Replication): Command[] {
  const { downstream, context, ackWaits } = replication;
  const countReplicas = (hasAcknowledged: (link: ReplicaLink) => boolean) =>
    replication.replicas.filter((link) => link.state !== 'syncing' && hasAcknowledged(link)).length;
  return [
    defineCommand({
      name: 'WAIT',
      summary: 'Waits until numreplicas replicas have acknowledged all earlier writes, and replies with how many have.',
      syntax: 'numreplicas timeout',
      arity: 3,
      ...WAIT_COMMAND_TRAITS,
      run(call) {
        const { args, keyspace, reply } = call;
        if (replication.isReplica) throw WAIT_ON_REPLICA;
        const requestedCount = args.getIntInRange(1, 0, MAX_REPLICA_COUNT);
        const { head } = keyspace.log;
        const countAcks = () => countReplicas(({ ackedOffset }) => ackedOffset >= head);
        const isMet = () => countAcks() >= requestedCount;
        const writeReply = () => reply.integer(countAcks());
        if (ackWaits.add(call, parseTimeoutMilliseconds(call, 2), isMet, writeReply)) downstream.requestAcks();
      },
    }),
    defineCommand({
      name: 'WAITAOF',
      summary:
        'Waits until this node and numreplicas replicas have fsynced all earlier writes, and replies with how many have.',
      syntax: 'numlocal numreplicas timeout',
      arity: 4,
      ...WAIT_COMMAND_TRAITS,
      run(call) {
        const { args, keyspace, reply } = call;
        const requestedLocalCount = args.getIntInRange(1, 0, 1);
        const requestedCount = args.getIntInRange(2, 0, MAX_REPLICA_COUNT);
        const timeoutMs = parseTimeoutMilliseconds(call, 3);
        if (replication.isReplica) throw WAITAOF_ON_REPLICA;
        if (requestedLocalCount > 0 && !context.config.get(APPENDONLY).value) throw NO_AOF;
        const { head } = keyspace.log;
        const countLocalAcks = () => Number(context.storage.syncedOffset >= head);
        const countAcks = () => countReplicas(({ syncedOffset }) => syncedOffset >= head);
        const isMet = () => countLocalAcks() >= requestedLocalCount && countAcks() >= requestedCount;
        const writeReply = () => {
          reply.array(2);
          reply.integer(countLocalAcks());
          reply.integer(countAcks());
        };
        if (ackWaits.add(call, timeoutMs, isMet, writeReply)) downstream.requestAcks();
      },
    }),
  ];
}
