/** Runs the commands that change a shard's record, which inside a transaction must be deferred until it ends. */
import type { Call } from '../execution/call.ts';
import type { Client } from '../execution/client.ts';
import { ReplyError } from '../protocol/errors.ts';
import type { ClusterNode } from './cluster-node.ts';
import { replyAfter } from './command-spec.ts';

/** Resolves to a string to override the default status reply. */
type ShardOperation = () => Promise<unknown>;

/** The shard operations that a client's running transaction has queued. */
interface OperationBatch {
  readonly operations: ShardOperation[];
  /** The slots of DELSLOTS that no later ADDSLOTS has named. */
  readonly released: Set<number>;
}

const batchesByClient = new WeakMap<Client, OperationBatch>();

async function runOperations(cluster: ClusterNode, operations: readonly ShardOperation[]): Promise<void> {
  try {
    for (const operation of operations) await operation();
  } catch (error) {
    cluster.options.log.warn(`A slot or epoch change from a transaction failed: ${(error as Error).message}`);
  }
}

/**
 * A transaction cannot wait for a vote. Its operations reply at once and run in order after it ends, and the
 * client's next command waits for them.
 */
function getOperationBatch({ client, keyspace }: Call, cluster: ClusterNode): OperationBatch {
  const existingBatch = batchesByClient.get(client);
  if (existingBatch) return existingBatch;
  const batch: OperationBatch = { operations: [], released: new Set() };
  batchesByClient.set(client, batch);
  keyspace.unit.defer(() => {
    batchesByClient.delete(client);
    client.waitFor(runOperations(cluster, batch.operations), () => {});
  });
  return batch;
}

export function runShardOperation(call: Call, cluster: ClusterNode, operation: ShardOperation, status = 'OK'): void {
  if (!cluster.view.isPrimary) throw new ReplyError('ERR Only a primary changes the slots or the epoch of its shard');
  if (call.canSuspend || call.isScripted) return replyAfter(call, operation, status);
  getOperationBatch(call, cluster).operations.push(operation);
  call.reply.status(status);
}

/** Returns the slots that the running transaction of `client` has released, if it has queued an operation. */
export function getReleasedSlots(client: Client): Set<number> | undefined {
  return batchesByClient.get(client)?.released;
}
