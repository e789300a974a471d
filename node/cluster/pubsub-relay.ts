/**
 * Relays published messages between the nodes of a cluster.
 *
 * A payload on the bus is a sequence of PUBLISH or SPUBLISH requests in RESP. The messages of one event loop iteration
 * share a payload, since each frame costs an HMAC for each peer. Like a push to a local subscriber, it is sent only
 * once the writes before it are committed.
 */
import type { Keyspace } from '../keyspace/keyspace.ts';
import type { CommitTracker, CommitWaiter } from '../log/commit-tracker.ts';
import { Args } from '../protocol/args.ts';
import { Buf, EMPTY_BUF } from '../protocol/bytes.ts';
import { ReplyError } from '../protocol/errors.ts';
import { RequestBatch, RequestParser } from '../protocol/request-parser.ts';
import { RespWriter } from '../protocol/resp-writer.ts';
import type { PubSub, Relay } from '../pubsub/pubsub.ts';
import { MAX_PAYLOAD_BYTES } from './bus/link.ts';
import type { ClusterNode } from './cluster-node.ts';

const FULL_BATCH_BYTES = 256 * 1024;
/** A full batch and RESP's framing fit into the rest of a payload. */
const MAX_MESSAGE_BYTES = MAX_PAYLOAD_BYTES - 2 * FULL_BATCH_BYTES;
const TOO_LARGE = new ReplyError('ERR the message is too large for the cluster bus');

interface Batch {
  readonly writer: RespWriter;
  readonly isForShard: boolean;
}

export class PubSubRelay implements Relay, CommitWaiter {
  private readonly cluster: ClusterNode;
  private readonly pubsub: PubSub;
  private readonly keyspace: Keyspace;
  private readonly commitTracker: CommitTracker;
  private readonly requestBatch = new RequestBatch();
  /** The batches of this event loop iteration. Those in `uncommitted` wait for a commit. */
  private currentBatches: Batch[] = [];
  private readonly uncommitted: { batches: Batch[]; neededOffset: number }[] = [];

  constructor(cluster: ClusterNode, pubsub: PubSub, keyspace: Keyspace, commitTracker: CommitTracker) {
    this.cluster = cluster;
    this.pubsub = pubsub;
    this.keyspace = keyspace;
    this.commitTracker = commitTracker;
    cluster.events.on('payload', (_from, payload) => this.receive(new Buf(payload)));
    // Deferred, because a change can come in the middle of a subscriber's own command.
    cluster.events.on('change', () => queueMicrotask(() => this.dropLostChannels()));
  }

  send(args: Args, channelIndex: number, isForShard: boolean): void {
    if (this.cluster.view.nodes.size === 1) return;
    if (args.getSize(channelIndex) + args.getSize(channelIndex + 1) > MAX_MESSAGE_BYTES) throw TOO_LARGE;
    let batch = this.currentBatches.findLast((other) => other.isForShard === isForShard);
    if (batch === undefined || batch.writer.size > FULL_BATCH_BYTES) {
      batch = { writer: new RespWriter(), isForShard };
      if (this.currentBatches.push(batch) === 1)
        this.keyspace.platform.timers.setImmediate(() => this.keyspace.executor.runOrDefer(() => this.closeBatches()));
    }
    batch.writer.rawText(isForShard ? '*3\r\n$8\r\nSPUBLISH\r\n' : '*3\r\n$7\r\nPUBLISH\r\n');
    batch.writer.bulkArg(args, channelIndex);
    batch.writer.bulkArg(args, channelIndex + 1);
  }

  onCommit(): boolean {
    const { cluster, uncommitted } = this;
    while (uncommitted.length > 0 && uncommitted[0].neededOffset <= this.commitTracker.committedOffset) {
      for (const { writer, isForShard } of uncommitted.shift()?.batches ?? []) {
        const payload = Buffer.from(writer.buf.bytes.subarray(0, writer.size));
        writer.clear();
        cluster.broadcast(payload, isForShard ? cluster.view.myself.shardId : undefined);
      }
    }
    return uncommitted.length > 0;
  }

  /** Drops the messages that follow writes beyond `safeOffset`, which may never be committed. */
  dropBeyond(safeOffset: number): void {
    const { uncommitted, keyspace } = this;
    while (uncommitted.length > 0 && uncommitted[uncommitted.length - 1].neededOffset > safeOffset) uncommitted.pop();
    if (keyspace.log.head > safeOffset || keyspace.executor.isDeferring) this.currentBatches = [];
  }

  private closeBatches(): void {
    this.uncommitted.push({ batches: this.currentBatches, neededOffset: this.keyspace.log.head });
    this.currentBatches = [];
    if (this.onCommit()) this.commitTracker.addWaiter(this);
  }

  private receive(payload: Buf): void {
    const { pubsub, requestBatch } = this;
    if (pubsub.subscribers.size === 0) return;
    const parser = new RequestParser({ maxBulkBytes: MAX_MESSAGE_BYTES, maxArgs: 3, errorPrefix: 'invalid' });
    const args = new Args();
    for (let offset = 0; offset < payload.size; offset = requestBatch.parsedTo) {
      parser.parse(payload, offset, payload.size, requestBatch);
      if (requestBatch.count === 0) break;
      for (let i = 0; i < requestBatch.count; i++) {
        requestBatch.open(i, args);
        if (args.count === 3) pubsub.deliver(args, 1, args.is(0, 'SPUBLISH'));
      }
    }
    requestBatch.clear(EMPTY_BUF);
  }

  /** Unsubscribes the subscribers of slots that have left this shard, so that they can subscribe at the new owner. */
  private dropLostChannels(): void {
    const { pubsub } = this;
    const { view } = this.cluster;
    for (const topic of pubsub.shardChannels.listTopics()) {
      if (view.slotMap.getOwnerId(topic.args.getSlot(0)) === view.myself.shardId) continue;
      for (const client of topic.waiters) {
        pubsub.unsubscribe(client, pubsub.shardChannels, topic);
        pubsub.confirm(client, pubsub.shardChannels, 'unsubscribe', topic.name);
      }
    }
  }
}
